---
# The `messages` of awx.awx.notification_template. AWX's own body holds every extra variable, a pasted manifest too,
# and not the cause of the failure. The braces are for AWX, so configure.yml reads this file as plain text.
error:
  body: >-
    {"id": {{ job.id }}, "name": {{ job.name | tojson }}, "status": {{ job.status | tojson }}, "url": {{ url | tojson }},
    "error": {{ job.get('artifacts', {}).get('ray_error', job.job_explanation) | tojson }},
    "actions": {{ job.get('artifacts', {}).get('ray_actions', []) | tojson }}}
# Only the previews of the workflows send this one: the notification of an approval sees no artifact.
success:
  body: >-
    {"id": {{ job.id }}, "name": {{ job.name | tojson }}, "status": "awaits approval", "url": {{ url | tojson }},
    "changes": {{ job.get('artifacts', {}).get('ray_plan', {}).get('changes', []) | tojson }},
    "actions": {{ job.get('artifacts', {}).get('ray_actions', []) | tojson }}}
