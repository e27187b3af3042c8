"""Ray's report of a kill by its memory monitor, in the shape that 2.52 and 2.61 give it."""

_USERS = "PID\tMEM(GB)\tCOMMAND\n565\t1.07\tray::hog\n" + "339\t0.08\tray::DashboardAgent\n" * 9
_ADVICE = "Refer to the documentation on how to address the out of memory issue: ask for more. " + "Or less. " * 150
OLDER = (
    "Task was killed due to the node running low on memory.\nMemory on the node (IP: 10.0.0.3, ID: 65c9) where the "
    f"lease (name=hog, pid=565, memory used=0.79GB) was running was 1.85GB / 2.15GB (0.86). Top 10:\n{_USERS}{_ADVICE}"
)
NEWER = (
    "1 worker(s) were killed due to the node running low on memory. Memory on the node (IP: 10.0.0.2, ID: 8872) was "
    "1.85GB used / 2.15GB limit (0.86)\n" + "- bytes spillable: 0\n" * 30 + f"Top 10 memory users: {_USERS}{_ADVICE}"
)


def raised(report):
    return f'Traceback (most recent call last):\n  File "a.py", line 7\nray.exceptions.OutOfMemoryError: {report}\n'
