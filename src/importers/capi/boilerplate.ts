import type { Field } from '../field.ts';

// The providers' templates do some things by files, commands and flags that Slipway does itself.

/** cloud-init fills these in on the machine. Slipway does not hand files and commands to cloud-init. */
export const hasJinja = (text: string): boolean => /\{\{|\{%/.test(text);

export const JINJA = 'cloud-init would fill in its {{ }}, and Slipway does not';

export const isHostNameJinja = (text: string): boolean =>
  /^\{\{[^}]*hostname[^}]*\}\}$/i.test(text) || /^\$\{COREOS_\w*HOSTNAME\}$/.test(text);

/** The configuration of a cloud controller, which the provider derives. */
export const isCloudConfig = (path: string): boolean =>
  /^\/etc\/(kubernetes\/(azure\.json|cloud\.conf|vsphere\.conf)|certs\/cacert)$/.test(path);

export const SCRIPT_FOLDER = '/etc/pre-kubeadm-commands';

const HOST_NAME_COMMANDS = [
  /^(hostname|hostnamectl set-hostname) +["']?\{\{[^}]*hostname[^}]*\}\}["']?$/,
  /^echo "?(::1|127\.0\.0\.1) +((localhost|ipv6-|\{\{[^}]*hostname[^}]*\}\})[-.\w]* *)+"? *>>? *\/etc\/hosts$/,
  /^echo "?\{\{[^}]*hostname[^}]*\}\}"? *> *\/etc\/hostname$/,
];

export const setsHostName = (command: string): boolean => HOST_NAME_COMMANDS.some((form) => form.test(command.trim()));

/** The files of the workaround that lets kube-vip start. */
export const isKubeVipHelper = (path: string): boolean =>
  ['/etc/kube-vip.hosts', `${SCRIPT_FOLDER}/50-kube-vip-prepare.sh`].includes(path);

export const touchesKubeVip = (command: string): boolean =>
  /manifests\/kube-vip\.ya?ml|kube-vip manifest pod|ctr .*pull .*kube-vip/.test(command);

const KUBE_VIP_STEPS = [
  /^mkdir -p \/etc\/kubernetes\/manifests\/?$/,
  /^ctr .*(pull \S*kube-vip\S*$|kube-vip manifest pod )/,
  /^sed -i .*admin\.conf.* \/etc\/kubernetes\/manifests\/kube-vip\.ya?ml$/,
  /^(if \[+ -f \/run\/kubeadm\/kubeadm\.yaml \]+|fi|true|)$/,
];

/** The command writes or mends kube-vip's static pod, and does nothing else. */
export const onlyServesKubeVip = (command: string): boolean =>
  touchesKubeVip(command) &&
  command
    .replace(/\\\n/g, '')
    .split(/&&|\|\||[;\n]/)
    .map((step) => step.trim().replace(/^then\b */, ''))
    .every((step) => KUBE_VIP_STEPS.some((form) => form.test(step)));

export interface FloatingAddress {
  readonly origin: Field;
  readonly address: string | undefined;
  readonly interface: string | undefined;
}

/** The address that kube-vip holds, from its static pod or from the command that writes one. */
export function floatingAddressIn(sources: readonly { field: Field; text: string }[]): FloatingAddress | undefined {
  const found = sources.find(({ text }) => /kube-vip manifest pod|image: *\S*kube-vip/.test(text));
  if (!found) return undefined;
  const { field, text } = found;
  const setting = (variable: string, flag: string): string | undefined => {
    const [, inPod] = new RegExp(`name: *["']?(?:${variable})["']?\\s+value: *["']?([-\\w.:]*)`).exec(text) ?? [];
    const [, inCommand] = new RegExp(`--(?:${flag})[ =]["']?([-\\w.:]+)`).exec(text) ?? [];
    return inPod || inCommand;
  };
  const isOn = (variable: string, flag: string): boolean =>
    setting(variable, flag) === 'true' || new RegExp(`--${flag}(?!\\S)`).test(text);
  if (isOn('bgp_enable', 'bgp')) field.lose('shape', "Slipway's floating address is announced by ARP, not by BGP");
  else if (isOn('svc_enable', 'services')) {
    field.note(
      'makes the endpoint a floating address, but that serves no Services of type LoadBalancer',
      'Install a load balancer for them as an add-on.',
    );
  }
  return {
    origin: field,
    address: setting('address|vip_address', 'address|vip'),
    interface: setting('vip_interface', 'interface'),
  };
}
