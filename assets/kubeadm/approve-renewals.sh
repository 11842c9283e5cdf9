#!/bin/sh
# Approves kubelets' requests to renew their serving certificates, which nothing in Kubernetes does. A request must come
# from a node that the ConfigMap slipway-machines lists, and name nothing but what is listed there for that node.
# Names are compared as DER, where no crafted name can pass for another. The signer itself refuses other usages.
set -eu
export KUBECONFIG=/etc/kubernetes/admin.conf
PENDING='{{range .items}}{{if not .status.conditions}}{{.spec.request}} {{.spec.username}} {{.metadata.name}}{{"\n"}}{{end}}{{end}}'

matches() {
  node=${user#system:node:}
  case $node in "$user" | '' | *[!a-z0-9.-]*) return 1 ;; esac
  pem=$(echo "$request" | base64 -d) || return 1
  [ "$(echo "$pem" | openssl req -noout -subject -nameopt RFC2253)" = "subject=CN=$user,O=system:nodes" ] || return 1
  parsed=$(echo "$pem" | openssl req -outform DER | openssl asn1parse -inform DER) || return 1
  [ "$(echo "$parsed" | grep -ac 'Subject Alternative Name')" = 1 ] || return 1
  names=$(echo "$parsed" | grep -a -A1 'Subject Alternative Name' | sed -n '2s/.*\[HEX DUMP\]:30[0-7].//p')
  allowed=$(kubectl -n kube-system get configmap slipway-machines -o go-template="{{or (index .data \"$node\") \"\"}}") || return 1
  [ -n "$names" ] || return 1
  while [ -n "$names" ]; do
    before=$names
    for name in $allowed; do names=${names#"$name"}; done
    [ "$names" != "$before" ] || return 1
  done
}

pending=$(kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving -o go-template="$PENDING")
echo "$pending" | while read -r request user csr; do
  [ -n "$request" ] || continue
  # Anyone who may make a request chooses its name, so only a kubelet's own form is taken.
  case $csr in csr-*[!a-z0-9]*) known=false ;; csr-*) known=true ;; *) known=false ;; esac
  if $known && matches; then kubectl certificate approve "$csr"; else echo "$csr of $user does not match its machine"; fi
done
