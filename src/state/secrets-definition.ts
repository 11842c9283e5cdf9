import * as z from 'zod';
import type { KubeObject } from '../kube/objects.ts';
import { clusterSchema } from '../spec/schema.ts';
import { CRD_NAME } from './secrets-resource.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const ANYTHING = { 'x-kubernetes-preserve-unknown-fields': true };

/**
 * The API server checks names, types and enumerations. The rest is left to the controller, whose messages have a fix,
 * and so are the defaults, which must not be frozen into a resource.
 */
function structural(schema: Schema | boolean | undefined): object {
  if (typeof schema !== 'object') return ANYTHING;
  const { type, description, properties, additionalProperties, items, required, enum: values } = schema;
  if (typeof type !== 'string') return { description, ...ANYTHING };
  if (type === 'array') return { type, description, items: structural(Array.isArray(items) ? undefined : items) };
  if (type !== 'object') return { type, description, enum: values };
  if (properties && !additionalProperties) {
    const fields = Object.entries(properties).map(([name, field]) => [name, structural(field)]);
    return { type, description, required, properties: Object.fromEntries(fields) };
  }
  const isTyped = !properties && typeof additionalProperties === 'object' && additionalProperties.type;
  return { type, description, ...(isTyped ? { additionalProperties: structural(additionalProperties) } : ANYTHING) };
}

const text = (description: string): object => ({ type: 'string', description });
const count = (description: string): object => ({ type: 'integer', description });

const STATUS = {
  type: 'object',
  properties: {
    phase: text('Creating, Updating, Repairing, Ready, Degraded, Failed, Paused or Deleting.'),
    message: text('What is being waited for, or the cause of the trouble.'),
    observedGeneration: count('The generation that this status is about.'),
    appliedGeneration: count('The last generation that was applied and proven.'),
    appliedFingerprint: text('The fingerprint of that spec and its Secrets.'),
    version: text('The version of Kubernetes.'),
    endpoint: text('The URL of the API.'),
    machines: text('How many of the machines are well.'),
    certificatesExpire: text('When the first certificate expires.'),
    conditions: {
      type: 'array',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
      items: {
        type: 'object',
        required: ['type', 'status'],
        properties: {
          type: text('Ready, Reconciling, Stalled or GitOps.'),
          status: text('True, False or Unknown.'),
          reason: text('A phase, or the code of a finding or a cause.'),
          message: text('The cause and its fix.'),
          observedGeneration: count('The generation that it is about.'),
          lastTransitionTime: text('When its status last changed.'),
        },
      },
    },
  },
  // Tells tools that wait for a resource, such as Flux, that a new one is not ready yet.
  default: { observedGeneration: -1 },
};

const column = (name: string, jsonPath: string, more: object = {}): object => ({
  name,
  jsonPath,
  type: 'string',
  ...more,
});

export function clusterDefinition(): KubeObject {
  const spec = structural(z.toJSONSchema(clusterSchema.shape.spec, { io: 'input', unrepresentable: 'any' }));
  const metadata = { type: 'object', properties: { name: { type: 'string', maxLength: 40, pattern: '^[^.]*$' } } };
  const version = {
    name: 'v1',
    served: true,
    storage: true,
    subresources: { status: {} },
    additionalPrinterColumns: [
      column('Phase', '.status.phase'),
      column('Version', '.status.version'),
      column('Machines', '.status.machines'),
      column('Age', '.metadata.creationTimestamp', { type: 'date' }),
      column('Endpoint', '.status.endpoint', { priority: 1 }),
      column('Message', '.status.message'),
    ],
    schema: {
      openAPIV3Schema: {
        type: 'object',
        description: 'A Kubernetes cluster that Slipway creates and runs.',
        required: ['spec'],
        properties: { metadata, spec, status: STATUS },
      },
    },
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: CRD_NAME },
    spec: {
      group: 'slipway.dev',
      scope: 'Namespaced',
      names: { kind: 'Cluster', plural: 'clusters', singular: 'cluster', shortNames: ['slip'] },
      versions: [version],
    },
  };
}
