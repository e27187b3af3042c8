---
# An AWX job's files vanish with its container. An archive of up to ray_logs_attach_bytes leaves in the artifacts.
- name: Measure the archive
  ansible.builtin.stat:
    path: "{{ raycluster_result.path }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: _ray_logs_file
  when: ray_logs_attach_bytes | default(0) | int > 0 and not ansible_check_mode

- name: Read the archive
  ansible.builtin.slurp:
    src: "{{ raycluster_result.path }}"
  register: _ray_logs_read
  # Or the job's events would store it a second time.
  no_log: true
  when: _ray_logs_file is not skipped and _ray_logs_file.stat.size <= ray_logs_attach_bytes | int

- name: Publish the archive's path and content
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts:
      ray_logs: >-
        {{ {'path': raycluster_result.path,
            'not_collected': raycluster_result.not_collected,
            'archive_base64': _ray_logs_read.content | default(none)} }}

- name: Fail if the archive would be lost
  ansible.builtin.fail:
    msg: >-
      The archive has {{ _ray_logs_file.stat.size }} bytes, more than the {{ ray_logs_attach_bytes }} that may go into
      the artifacts. Raise ray_logs_attach_bytes, or set raycluster_dest to a folder that outlives the job.
  register: _ray_logs_lost
  when: _ray_logs_file is not skipped and _ray_logs_read is skipped and raycluster_dest | default('') is falsy
