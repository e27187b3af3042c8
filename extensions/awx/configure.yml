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
    awx_approvers: ""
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
    _reviewed: "{{ _job_templates | selectattr('workflow', 'defined') | list if awx_credential else [] }}"
    _canary:
      workflow: Try a canary of a Ray service
      deploy: "{{ _service_deploy.name }}"
      promotion: Promote the release of a Ray service
      abort: Abort the release of a Ray service
    # Pairs of a workflow and a node. `runs` is the workflow's field with the name of that node's template.
    _nodes: "{{ _reviewed | product(_review_nodes) | list + [_canary] | product(_canary_nodes) | list if awx_credential else [] }}"
    _review_nodes:
      - identifier: preview
        runs: preview
        success_nodes: [approval]
      - identifier: approval
        approval_node:
          name: Apply the previewed change
          description: The diff is in the output of this workflow's job named preview.
          timeout: 86400
        success_nodes: [apply]
      - identifier: apply
        runs: name
    _canary_nodes:
      - identifier: canary
        runs: deploy
        success_nodes: [approval]
      - identifier: approval
        approval_node:
          name: Give the new version all the traffic
          description: What was measured is in the output of this workflow's job named canary.
          timeout: 86400
        success_nodes: [promote]
        failure_nodes: [abort]
      - identifier: promote
        runs: promotion
      - identifier: abort
        runs: abort
    _service_deploy: "{{ _job_templates | selectattr('playbook', 'eq', 'playbooks/deploy_rayservice.yml') | first }}"
    # For a loop over awx_drift_checks.
    _drift_playbook: playbooks/{{ 'check_ray_drift' if 'ray_src' in item.answers else 'check_raycluster_drift' }}.yml
    _drift_check: "{{ _job_templates | selectattr('playbook', 'eq', _drift_playbook) | first }}"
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
          {{ item.answers | dict2items | rejectattr('value', 'in', ['', none])
             | map(attribute='key') | difference(_drift_check.survey | map(attribute='variable')) | sort }}
      loop: "{{ awx_drift_checks }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Check that AWX has the credentials and the team
      ansible.builtin.assert:
        that: _unknown is falsy
        fail_msg: AWX has no credential or team named {{ _unknown | join(' or ') }}. Nothing was changed. Make it, or correct the name.
        quiet: true
      vars:
        _credentials: >-
          {{ [awx_credential, awx_admin_credential, awx_project_credential, awx_image_credential]
             + awx_drift_checks | map(attribute='credential', default='') | list }}
        _awx_credentials: "{{ query('awx.awx.controller_api', 'credentials', return_all=true, max_objects=100000) }}"
        _awx_teams: "{{ query('awx.awx.controller_api', 'teams', return_all=true, max_objects=100000) }}"
        # The modules take an id in place of a name.
        _unknown: >-
          {{ _credentials | select | map('string') | difference(_awx_credentials | map(attribute='name'))
             | difference(_awx_credentials | map(attribute='id') | map('string')) | sort
             + [awx_approvers] | select | difference(_awx_teams | map(attribute='name')) }}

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
        # Or a launch would run the commit of the last sync. An approved plan holds if one lands between two nodes.
        scm_update_on_launch: true
        # AWX refuses a job template whose playbook its copy of the project lacks.
        update_project: true
        wait: true

    # It stays empty: the plays run on the implicit localhost.
    - name: Add the inventory
      awx.awx.inventory:
        name: "{{ _name }}"
        organization: "{{ awx_organization }}"

    - name: Add the notification for failed jobs and waiting approvals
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
        job_type: "{{ item.job_type | default('run') }}"
        ask_job_type_on_launch: "{{ 'job_type' not in item }}"
        <<: &job_template
          organization: "{{ awx_organization }}"
          project: "{{ _name }}"
          inventory: "{{ _name }}"
          execution_environment: "{{ _name if awx_image else omit }}"
          playbook: "{{ item.playbook }}"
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

    # Templates of their own, so that approvers can read them and hear of them, and not of every run.
    - name: Add the previews of the workflows
      awx.awx.job_template:
        <<: *job_template
        name: "{{ item.preview }}"
        description: The first node of the workflow {{ item.workflow }}
        job_type: check
        ask_job_type_on_launch: false
        notification_templates_success: "{{ [_name] if awx_webhook_url else omit }}"
      vars:
        _credential: "{{ awx_credential }}"
      loop: "{{ _reviewed }}"
      loop_control:
        label: "{{ item.preview }}"

    # A workflow cannot prompt for a credential, so its jobs use their template's.
    - name: Add the workflows
      awx.awx.workflow_job_template:
        name: "{{ item.workflow }}"
        description: Previews the change, waits for an approval, and applies that plan
        organization: "{{ awx_organization }}"
        allow_simultaneous: true
        ask_variables_on_launch: "{{ awx_ask_variables | bool }}"
        # The last node then takes the digest from the preview's artifact, and fails without one.
        extra_vars:
          ray_approval_required: true
        survey_enabled: true
        survey_spec:
          name: "{{ item.workflow }}"
          description: "{{ item.description }}"
          spec: "{{ item.survey }}"
      loop: "{{ _reviewed }}"
      loop_control:
        label: "{{ item.workflow }}"

    - name: Add the workflow that holds a canary
      awx.awx.workflow_job_template:
        name: "{{ _canary.workflow }}"
        description: Gives a new version its first share of the traffic, and the rest once that is approved
        organization: "{{ awx_organization }}"
        allow_simultaneous: true
        # No launch can leave the pause out.
        ask_variables_on_launch: false
        extra_vars:
          rayservice_canary: "{{ awx_canary | combine({'pause': true}) }}"
        survey_enabled: true
        survey_spec:
          name: "{{ _canary.workflow }}"
          description: "{{ _service_deploy.description }}"
          spec: "{{ _service_deploy.survey | rejectattr('variable', 'in', ['rayservice_canary', 'rayservice_state']) | list }}"
      when: awx_credential is truthy

    # One by one, since workflow_nodes writes each approval anew on every run.
    - name: Add the nodes of the workflows
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ item.0.workflow }}"
        organization: "{{ awx_organization }}"
        lookup_organization: "{{ awx_organization }}"
        identifier: "{{ item.1.identifier }}"
        unified_job_template: "{{ item.0[item.1.runs] if 'runs' in item.1 else omit }}"
        approval_node: "{{ item.1.approval_node | default(omit) }}"
      loop: "{{ _nodes }}"
      loop_control:
        label: "{{ item.0.workflow }}: {{ item.1.identifier }}"

    # Apart from that, since the module would also give an approval's links to its template, which has none.
    - name: Link the nodes
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ item.0.workflow }}"
        organization: "{{ awx_organization }}"
        identifier: "{{ item.1.identifier }}"
        success_nodes: "{{ item.1.success_nodes }}"
        failure_nodes: "{{ item.1.failure_nodes | default(omit) }}"
      loop: "{{ _nodes | selectattr('1.success_nodes', 'defined') | list }}"
      loop_control:
        label: "{{ item.0.workflow }}: {{ item.1.identifier }}"

    - name: Let the approvers approve
      awx.awx.role:
        team: "{{ awx_approvers }}"
        role: approval
        workflows: "{{ _reviewed | map(attribute='workflow') | list + [_canary.workflow] }}"
        lookup_organization: "{{ awx_organization }}"
      when: awx_approvers is truthy and awx_credential is truthy

    # The role approval alone cannot open the job that shows what is to be approved.
    - name: Let the approvers read what they approve
      awx.awx.role:
        team: "{{ awx_approvers }}"
        role: read
        job_templates: "{{ _reviewed | map(attribute='preview') | list + [_service_deploy.name] }}"
        lookup_organization: "{{ awx_organization }}"
      when: awx_approvers is truthy and awx_credential is truthy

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
