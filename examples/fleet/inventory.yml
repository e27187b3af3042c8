---
# Each host is a Ray cluster, and nothing connects to it. They run in the order of ray_hosts, so dev is the canary:
#   ansible-playbook playbooks/deploy_raycluster.yml -i examples/fleet/inventory.yml -e 'ray_hosts=dev,prod ray_serial=1,100%'
fleet:
  children:
    dev:
      hosts:
        sandbox:
    prod:
      hosts:
        training:
        inference:
