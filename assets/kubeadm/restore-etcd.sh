# Makes a member's data from the uploaded snapshot, and puts what the member had aside.
# Settings: IMAGE, TAG, REVISION, and as arguments the flags that name the members.
cd /var/lib/etcd
trap 'rm -rf snapshot.slipway restored.slipway' EXIT

in_image() {
  ctr -n k8s.io tasks delete --force slipway-etcd-restore >/dev/null 2>&1 || true
  ctr -n k8s.io containers delete slipway-etcd-restore >/dev/null 2>&1 || true
  ctr -n k8s.io run --rm --net-host --cgroup '' --mount=type=bind,src=/var/lib/etcd,dst=/var/lib/etcd,options=rbind:rw \
    "$IMAGE" slipway-etcd-restore "$@" 9>&-
}

# From 3.6 only etcdutl restores, and Kubernetes' images of 3.5 may have only etcdctl.
tool=etcdutl
in_image $tool version >/dev/null 2>&1 || tool=etcdctl

status=$(in_image $tool snapshot status "$PWD/snapshot.slipway" --write-out=json)
revision=$(printf %s "$status" | sed -n 's/.*"revision": *\([0-9]*\).*/\1/p')
[ -n "$revision" ] || { echo "The snapshot's revision is not in: $status" >&2; exit 1; }
bump=$((REVISION - revision))
[ $bump -ge 1000000 ] || bump=1000000

rm -rf restored.slipway
in_image $tool snapshot restore "$PWD/snapshot.slipway" --data-dir="$PWD/restored.slipway" \
  --bump-revision=$bump --mark-compacted "$@" >&2
if [ -d member ]; then
  mkdir -p "replaced-$TAG"
  mv -T member "replaced-$TAG/member"
  echo "kept=$PWD/replaced-$TAG"
fi
mv -T restored.slipway/member member
sync -f .
