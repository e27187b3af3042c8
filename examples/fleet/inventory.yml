---
# Each host is a Ray cluster, and nothing connects to it. Hosts run in this order, so the first is the canary:
#   ansible-playbook playbooks/deploy_raycluster.yml -i examples/fleet/inventory.yml -e 'ray_hosts=fleet ray_serial=1,100%'
fleet:
  children:
    dev:
      hosts:
        sandbox:
    prod:
      hosts:
        training:
        inference:
