---
# The `messages` of awx.awx.notification_template. AWX's own body holds every extra variable, a pasted manifest too,
# and not the cause of the failure. The braces are for AWX, so configure.yml reads this file as plain text.
error:
  body: >-
    {"id": {{ job.id }}, "name": {{ job.name | tojson }}, "status": {{ job.status | tojson }}, "url": {{ url | tojson }},
    "error": {{ job.get('artifacts', {}).get('ray_error', job.job_explanation) | tojson }},
    "actions": {{ job.get('artifacts', {}).get('ray_actions', []) | tojson }}}
