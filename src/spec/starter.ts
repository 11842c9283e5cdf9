import { readFileSync } from 'node:fs';
import { packagePath } from '../util/assets.ts';
import { defaultCluster } from './load.ts';
import type { ProviderWord } from './provider-words.ts';
import { API_VERSION } from './schema.ts';

const LOCAL = `  # Machines are containers on this computer, run by Podman or Docker.
  provider:
    local: {}

  # Three control planes survive the loss of one, and get a load balancer.
  controlPlane:
    count: 1

  workers:
    - name: general
      count: 1
      # Publish a NodePort at 127.0.0.1:8080 (only for a group of one machine).
      # machine:
      #   ports: [{ port: 30080, hostPort: 8080 }]
`;

const SSH = `  # Machines are existing Linux hosts. Replace every 192.0.2.x address with your own.
  provider:
    ssh:
      # Root, or a user who may use sudo. Your SSH agent and ~/.ssh/config are used too.
      user: root
      # keyFile: ~/.ssh/id_ed25519
      # sudoPassword: { env: SUDO_PASSWORD }
      # jump: [{ address: 192.0.2.2, user: ops }]

  # An unused address on the control planes' subnet, which one of them holds at a time.
  # For your own load balancer, give its DNS name, or add "type: external".
  endpoint:
    host: 192.0.2.10

  # An odd number: etcd runs on these hosts.
  controlPlane:
    hosts:
      - 192.0.2.11
      - 192.0.2.12
      - 192.0.2.13

  workers:
    - name: general
      hosts:
        - 192.0.2.21
        - 192.0.2.22
`;

/** A commented spec to start from. Throws if the name is not a valid cluster name. */
export function starterSpec(name: string, provider: ProviderWord): string {
  defaultCluster(name);
  // Other YAML tools would read these names as a number, a date, a boolean or null.
  const scalar = /^(\d.*|e-?\d+|y|n|yes|no|on|off|true|false|null)$/.test(name) ? `"${name}"` : name;
  if (provider !== 'local' && provider !== 'ssh') {
    const example = readFileSync(packagePath(`examples/${provider}.yaml`), 'utf8');
    return example.replace(/^(metadata:\r?\n +name:) .*/m, `$1 ${scalar}`);
  }
  return `# See what this file would do with "slipway plan -f FILE", then build it with "slipway apply -f FILE".
# Everything but the name has a default.
apiVersion: ${API_VERSION}
kind: Cluster
metadata:
  name: ${scalar}
spec:
  # With no version, the newest is chosen at creation and then kept.
  # kubernetes:
  #   version: "1.34"

${provider === 'ssh' ? SSH : LOCAL}
  # These ranges must not overlap a network that the machines use.
  network:
    pods: [10.244.0.0/16]
    services: [10.96.0.0/12]

  # addons:
  #   - name: metrics-server
  #   - name: my-app
  #     manifest: ./my-app.yaml
`;
}
