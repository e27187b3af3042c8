---
# CONTROLLER_HOST=... CONTROLLER_OAUTH_TOKEN=... ansible-playbook extensions/awx/configure.yml \
#   -e awx_project_url=GIT_URL -e awx_credential=NAME
- name: Load the Ray job templates into AWX
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    awx_organization: Default
    awx_project_url: ""
    awx_project_branch: ""
    awx_project_credential: ""
    awx_image: ""
    awx_image_credential: ""
    awx_credential: ""
    awx_admin_credential: ""
    awx_ask_variables: false
    awx_canary: {}
    awx_drift_checks: []
    awx_namespaces: []
    awx_webhook_url: ""
    _name: Ray on Kubernetes
    _hourly: DTSTART:20250101T000000Z RRULE:FREQ=HOURLY;INTERVAL=1
    _credential_type: "{{ lookup('ansible.builtin.file', 'credential_type.yml') | from_yaml }}"
    _job_templates: "{{ lookup('ansible.builtin.file', 'job_templates.yml') | from_yaml }}"
    _notification: "{{ lookup('ansible.builtin.file', 'notification.yml') | from_yaml }}"
    _drift_check: "{{ _job_templates | selectattr('playbook', 'eq', 'playbooks/check_raycluster_drift.yml') | first }}"
  tasks:
    - name: Check the variables
      ansible.builtin.assert:
        that:
          - awx_project_url is truthy
          - awx_credential is truthy or awx_drift_checks | rejectattr('credential', 'defined') | list is falsy
          - awx_credential is truthy or awx_namespaces is falsy
        fail_msg: >-
          Set awx_project_url to this repository's Git URL. What runs unattended cannot prompt: awx_namespaces needs
          awx_credential, and a drift check needs that or a credential of its own.
        quiet: true

    - name: Check the answers of the drift checks
      ansible.builtin.assert:
        that: awx_ask_variables | bool or _unasked is falsy
        fail_msg: >-
          awx_drift_checks gives {{ _unasked | join(', ') }}, which the survey does not ask for, so AWX would refuse the
          schedule. Leave that out, since a check uses the stored settings, or set awx_ask_variables=true.
        quiet: true
      vars:
        _unasked: >-
          {{ awx_drift_checks | map(attribute='answers') | map('dict2items') | flatten(1) | rejectattr('value', 'in', ['', none])
             | map(attribute='key') | difference(_drift_check.survey | map(attribute='variable')) | sort }}

    - name: Add the kubeconfig credential type
      awx.awx.credential_type:
        name: "{{ _credential_type.name }}"
        description: "{{ _credential_type.description }}"
        kind: "{{ _credential_type.kind }}"
        inputs: "{{ _credential_type.inputs }}"
        injectors: "{{ _credential_type.injectors }}"

    - name: Add the execution environment
      awx.awx.execution_environment:
        name: "{{ _name }}"
        organization: "{{ awx_organization }}"
        image: "{{ awx_image }}"
        credential: "{{ awx_image_credential or omit }}"
      when: awx_image is truthy

    - name: Add the project
      awx.awx.project:
        name: "{{ _name }}"
        organization: "{{ awx_organization }}"
        scm_type: git
        scm_url: "{{ awx_project_url }}"
        scm_branch: "{{ awx_project_branch or omit }}"
        credential: "{{ awx_project_credential or omit }}"
        # AWX refuses a job template whose playbook its copy of the project lacks.
        update_project: true
        wait: true

    # It stays empty: the plays run on the implicit localhost.
    - name: Add the inventory
      awx.awx.inventory:
        name: "{{ _name }}"
        organization: "{{ awx_organization }}"

    - name: Add the notification for failed jobs
      awx.awx.notification_template:
        name: "{{ _name }}"
        organization: "{{ awx_organization }}"
        notification_type: webhook
        notification_configuration:
          url: "{{ awx_webhook_url }}"
          http_method: POST
          headers: {}
        messages: "{{ _notification }}"
      when: awx_webhook_url is truthy

    - name: Add the job templates
      awx.awx.job_template:
        name: "{{ item.name }}"
        description: "{{ item.description }}"
        organization: "{{ awx_organization }}"
        project: "{{ _name }}"
        inventory: "{{ _name }}"
        execution_environment: "{{ _name if awx_image else omit }}"
        playbook: "{{ item.playbook }}"
        job_type: "{{ item.job_type | default('run') }}"
        ask_job_type_on_launch: "{{ 'job_type' not in item }}"
        credentials: "{{ [_credential] if _credential else omit }}"
        ask_credential_on_launch: true
        # A variable such as ansible_python_interpreter runs any program, so the administrator's template takes none.
        ask_variables_on_launch: "{{ awx_ask_variables | bool and not item.needs_admin | default(false) }}"
        notification_templates_error: "{{ [_name] if awx_webhook_url else omit }}"
        extra_vars: "{{ item.extra_vars | default(omit) }}"
        diff_mode: true
        # Runs on one cluster take turns by themselves, and runs on different ones need not wait.
        allow_simultaneous: true
        survey_enabled: true
        survey_spec:
          name: "{{ item.name }}"
          description: "{{ item.description }}"
          spec: "{{ item.survey }}"
      vars:
        _credential: "{{ awx_admin_credential if item.needs_admin | default(false) else awx_credential }}"
      loop: "{{ _job_templates }}"
      loop_control:
        label: "{{ item.name }}"

    # A workflow cannot prompt for a credential, so its jobs use their template's.
    - name: Add the workflows
      awx.awx.workflow_job_template:
        name: "{{ item.workflow }}"
        description: Previews the change, waits for an approval, and applies it
        organization: "{{ awx_organization }}"
        allow_simultaneous: true
        ask_variables_on_launch: "{{ awx_ask_variables | bool }}"
        survey_enabled: true
        survey_spec:
          name: "{{ item.workflow }}"
          description: "{{ item.description }}"
          spec: "{{ item.survey }}"
        workflow_nodes:
          - identifier: preview
            unified_job_template: &job_template
              type: job_template
              name: "{{ item.name }}"
              organization:
                name: "{{ awx_organization }}"
            job_type: check
            related:
              success_nodes:
                - identifier: approval
          - identifier: approval
            unified_job_template:
              type: workflow_approval
              name: Apply the previewed change
              description: The diff is in the output of this workflow's job named preview.
              timeout: 86400
            related:
              success_nodes:
                - identifier: apply
          - identifier: apply
            unified_job_template: *job_template
      loop: "{{ _job_templates | selectattr('workflow', 'defined') | list }}"
      loop_control:
        label: "{{ item.workflow }}"
      when: awx_credential is truthy

    - name: Add the workflow that holds a canary
      awx.awx.workflow_job_template:
        name: Try a canary of a Ray service
        description: Gives a new version its first share of the traffic, and the rest once that is approved
        organization: "{{ awx_organization }}"
        allow_simultaneous: true
        # No launch can leave the pause out.
        ask_variables_on_launch: false
        extra_vars:
          rayservice_canary: "{{ awx_canary | combine({'pause': true}) }}"
        survey_enabled: true
        survey_spec:
          name: Try a canary of a Ray service
          description: "{{ _deploy.description }}"
          spec: "{{ _deploy.survey | rejectattr('variable', 'in', ['rayservice_canary', 'rayservice_state']) | list }}"
        workflow_nodes:
          - identifier: canary
            unified_job_template: &service_template
              type: job_template
              name: "{{ _deploy.name }}"
              organization:
                name: "{{ awx_organization }}"
            related:
              success_nodes:
                - identifier: approval
          - identifier: approval
            unified_job_template:
              type: workflow_approval
              name: Give the new version all the traffic
              description: What was measured is in the output of this workflow's job named canary.
              timeout: 86400
            related:
              success_nodes:
                - identifier: promote
              failure_nodes:
                - identifier: abort
          - identifier: promote
            unified_job_template:
              <<: *service_template
              name: Promote the release of a Ray service
          - identifier: abort
            unified_job_template:
              <<: *service_template
              name: Abort the release of a Ray service
      vars:
        _deploy: "{{ _job_templates | selectattr('playbook', 'eq', 'playbooks/deploy_rayservice.yml') | first }}"
      when: awx_credential is truthy

    - name: Add the inventory of Ray Pods
      awx.awx.inventory:
        name: Ray Pods
        organization: "{{ awx_organization }}"
      when: awx_namespaces is truthy

    - name: Add its source
      awx.awx.inventory_source:
        name: Ray Pods
        inventory: Ray Pods
        organization: "{{ awx_organization }}"
        source: scm
        source_project: "{{ _name }}"
        source_path: playbooks/ray.yml
        source_vars:
          RAY_NAMESPACES: "{{ awx_namespaces if awx_namespaces is string else awx_namespaces | join(',') }}"
        credential: "{{ awx_credential }}"
        execution_environment: "{{ _name if awx_image else omit }}"
        # A replaced Pod has a new name.
        overwrite: true
        overwrite_vars: true
        update_on_launch: true
      when: awx_namespaces is truthy

    - name: Schedule the drift checks
      awx.awx.schedule:
        name: "{{ item.name }}"
        organization: "{{ awx_organization }}"
        unified_job_template: "{{ _drift_check.name }}"
        rrule: "{{ item.rrule | default(_hourly) }}"
        extra_data: "{{ lookup('ansible.builtin.template', 'answers.json.j2', template_vars={'survey': _drift_check.survey}) | from_json }}"
        credentials: "{{ [item.credential] if 'credential' in item else omit }}"
      loop: "{{ awx_drift_checks }}"
      loop_control:
        label: "{{ item.name }}"
