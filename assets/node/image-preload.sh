# Turns the images that containerd has unpacked under /scratch into a seed for each node's /var/lib/containerd.
# The layers stay in the node image and the seed links to them, so nodes share them on disk and in memory.
umask 022
kill "$(cat /run/containerd.pid)"
while [ -S /run/containerd/containerd.sock ] && grep -qs containerd "/proc/$(cat /run/containerd.pid)/cmdline"; do sleep 0.1; done
cd /scratch/containerd
mkdir -p /opt/slipway/layers
for layer in io.containerd.snapshotter.v1.overlayfs/snapshots/*; do
  # Whiteouts mean something to the container's own overlay too, so a layer that has any is copied into each node.
  [ -z "$(find "$layer/fs" -type c -print -quit)" ] || continue
  [ -z "$(getfattr -RhP -m '^trusted\.overlay\.opaque$' "$layer/fs" 2>/dev/null)" ] || continue
  mv "$layer/fs" "/opt/slipway/layers/${layer##*/}"
  ln -s "/opt/slipway/layers/${layer##*/}" "$layer/fs"
done
# Unpacked layers need their archives no longer; manifests and configurations are small.
find io.containerd.content.v1.content/blobs -type f -size +256k -delete
tar --xattrs --xattrs-include='*' -cf /opt/slipway/containerd.tar .
