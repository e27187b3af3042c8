---
# On a kind cluster of its own, which needs Docker. The shared steps are in ../config.yml.
scenario:
  name: kind
  test_sequence: [create, prepare, converge, idempotence, side_effect, verify, side_effect evacuate.yml, cleanup, destroy]
