# Reports on the kubelet and its static pods without the API, as key=value lines. $since is in seconds since the epoch.
set +e
echo "now=$(date +%s)"
echo "kubeletRestarts=$(systemctl show kubelet -p NRestarts --value)"
running=$(ctr -n k8s.io tasks list 2>/dev/null | awk '$3 == "RUNNING" { print $1 }')
for manifest in /etc/kubernetes/manifests/*.yaml; do
  name=${manifest##*/}
  name=${name%.yaml}
  # One link for each run of the container, named after its id, to a log that is named after its attempt.
  link=$(ls -t /var/log/containers/"$name"-*_kube-system_"$name"-*.log 2>/dev/null | head -n 1)
  [ -n "$link" ] || continue
  id=${link##*-}
  log=$(readlink "$link")
  case $running in
    *"${id%.log}"*) echo "container=$name running $log" ;;
    *)
      echo "container=$name exited $log"
      tail -n 400 "$log" 2>/dev/null | cut -d' ' -f4- | cut -c1-600 | sed "s/^/log:$name=/"
      ;;
  esac
done
[ "$since" = 0 ] || journalctl -u kubelet --since "@$since" -o cat --no-pager 2>/dev/null |
  grep -E 'Error syncing pod|command failed|^[Ee]rror|Failed to start ContainerManager|Could not process manifest' |
  tail -n 40 | cut -c1-1200 | sed 's/^/kubelet=/'
true
