---
# Only the variables that the role's own expressions read. Empty text, like null, means "not given".
# meta/argument_specs.yml describes each variable. One that only sets an option of a module needs no line here.
rayservice_name: ""
rayservice_src: ""
rayservice_definition: ""
