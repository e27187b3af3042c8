#!/bin/bash
# Process 1 of a kind node. It stands in for systemd, which in a privileged container would act on the host's kernel.
set -eu
[[ $$ == 1 ]]

# These settings belong to no namespace. The kubelet insists on writing some, and gets copies.
for folder in fs kernel vm; do
  mount --bind --read-only "/proc/sys/$folder" "/proc/sys/$folder"
done
while read -r setting; do
  copy=/run/$(basename "$setting")
  cat "/proc/sys/$setting" >"$copy"
  mount --bind "$copy" "/proc/sys/$setting"
done </kind/global-sysctls
mount --options remount,bind,ro /sys
mount --make-rshared /

# Docker shows a node only its own control groups. kind has the kubelet put Pods under /kubelet.
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  mkdir /sys/fs/cgroup/{init,kubelet}
  echo 1 >/sys/fs/cgroup/init/cgroup.procs
  sed -E 's/\w+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
else
  for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy/kubelet"; done
  for setting in cpus mems; do
    cat "/sys/fs/cgroup/cpuset/cpuset.$setting" >"/sys/fs/cgroup/cpuset/kubelet/cpuset.$setting"
  done
fi

# The last part of a node's address numbers its network of Pods. Docker gives the first nodes the first addresses.
address=$(hostname --all-ip-addresses | cut --delimiter=' ' --fields=1)
for number in {2..9}; do
  [[ $number == "${address##*.}" ]] || ip route add "10.244.$number.0/24" via "${address%.*}.$number"
done
sysctl --quiet net.ipv4.ip_forward=1
mkdir -p /etc/cni/net.d /etc/kubernetes/manifests
ipam='{"type": "host-local", "subnet": "10.244.'${address##*.}'.0/24", "routes": [{"dst": "0.0.0.0/0"}]}'
echo '{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": '"$ipam"'}]}' >/etc/cni/net.d/pods.conflist

containerd &>/var/log/containerd.log &
# kind waits for this line, and for no more than half a minute.
echo "Reached target Multi-User System."
ctr --namespace=k8s.io images import /kind/images.tar

until [[ -e /var/lib/kubelet/config.yaml ]]; do sleep 0.2; done
for manifest in /etc/kubernetes/manifests/*.yaml; do
  # On a busy machine, the control plane must not be restarted for a late probe or a lost lease.
  [[ ! -e $manifest ]] || sed --in-place -E -e 's/(--leader-elect)=true/\1=false/' -e 's/(failureThreshold:).*/\1 200/' "$manifest"
done
# kubeadm writes for etcd 3.6, and this is 3.4. Nothing here has to survive a crash.
[[ ! -e /etc/kubernetes/manifests/etcd.yaml ]] || sed --in-place -E -e '/--watch-progress-notify/d' \
  -e 's/--feature-gates=.*/--unsafe-no-fsync/' -e 's#path: /(live|ready)z#path: /health#' /etc/kubernetes/manifests/etcd.yaml

set +eu
while true; do
  source /var/lib/kubelet/kubeadm-flags.env
  # shellcheck disable=SC2086
  kubelet --config=/var/lib/kubelet/config.yaml --cgroup-driver=cgroupfs $KUBELET_KUBEADM_ARGS \
    --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf &>>/var/log/kubelet.log
  sleep 1
done
