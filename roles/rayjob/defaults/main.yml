---
# Only the variables that the role's own expressions read. Empty text, like null, means "not given".
# meta/argument_specs.yml describes each variable. One that only sets an option of a module needs no line here.
rayjob_src: ""
rayjob_definition: ""
rayjob_name: ""
rayjob_cluster: ""
rayjob_log_dest: ""
rayjob_artifacts_dest: ""
rayjob_bundle_dest: ""
rayjob_image: ""
rayjob_workers: ""
