---
# ansible-builder build --file extensions/awx/execution-environment.yml --tag IMAGE
# A stock image runs every job template. This one adds pathspec, and what tasks on the inventory's Pods need.
# The collection is not in the image: the project brings it, so a project update needs no new image.
version: 3
images:
  base_image:
    name: almalinux:9
dependencies:
  # The base image's own Python is too old for ansible-core.
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.15
  ansible_runner:
    package_pip: ansible-runner
  python: ../../meta/ee-requirements.txt
  galaxy:
    collections:
      - name: kubernetes.core
additional_build_steps:
  append_final:
    - COPY --from=rancher/kubectl:v1.34.1 /bin/kubectl /usr/local/bin/kubectl
