"""Python for a Ray container, which finds a folder of Ray's session wherever the user has put that."""

FIND_IN_SESSION = r"""
import glob, os, re
def in_session(path, written_temp_dirs=()):
    def temp_dirs():
        for written in written_temp_dirs:
            yield os.path.expanduser(os.path.expandvars(written))
        for cmdline in glob.glob("/proc/[0-9]*/cmdline"):
            try:
                argv = open(cmdline, errors="replace").read()
                yield from re.findall("(?s)^[^\0]*raylet\0.*?--temp_dir=([^\0]+)", argv)
            except OSError:
                pass
        for base in filter(None, [os.environ.get("RAY_TMPDIR"), os.environ.get("TMPDIR"), "/tmp"]):
            yield base + "/ray"
    return next(filter(os.path.isdir, (folder + "/session_latest/" + path for folder in temp_dirs())), None)
"""
