import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { KubeObject } from '../../src/kube/objects.ts';
import { selfSigned } from '../fixtures/webhook/certificate.ts';

export interface Review {
  readonly operation: 'CREATE' | 'UPDATE' | 'DELETE';
  readonly kind: string;
  readonly object: any;
  readonly oldObject: any;
}

/** A webhook inside the test, through which the test sees, and can hold up, every write to an API server. */
export class Admission {
  /** Returns a reason to deny the request. Dry runs do not reach it. */
  judge: (review: Review) => Promise<string | void> | string | void = () => undefined;
  /** Takes requests and never answers, like a path that drops packets. */
  silent = false;
  readonly #certificate = selfSigned('127.0.0.1');
  readonly #server = createServer(this.#certificate, async (incoming, response) => {
    const { apiVersion, kind, request }: any = await json(incoming);
    if (this.silent) return;
    const message = request.dryRun ? undefined : await this.judge({ ...request, kind: request.kind.kind });
    response.setHeader('content-type', 'application/json');
    response.end(
      JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed: !message, status: { message } } }),
    );
  });

  async start(): Promise<this> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return this;
  }

  get url(): string {
    return `https://127.0.0.1:${(this.#server.address() as AddressInfo).port}/admit`;
  }

  /** `service` sends the API server to that Service instead. */
  configuration(name: string, apiGroups: readonly string[], service?: { name: string; namespace: string }): KubeObject {
    const operations = ['CREATE', 'UPDATE', 'DELETE'];
    return {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name },
      webhooks: [
        {
          name: `${name}.slipway.test`,
          clientConfig: { ...(service ? { service } : { url: this.url }), caBundle: btoa(this.#certificate.cert) },
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          timeoutSeconds: 30,
          rules: [{ apiGroups, apiVersions: ['*'], operations, resources: ['*'] }],
        },
      ],
    };
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }
}
