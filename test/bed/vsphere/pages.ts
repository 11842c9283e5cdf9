import { randomUUID } from 'node:crypto';

const OBJECT = /<objects>.*?<\/objects>/gs;

const envelope = (body: string): string =>
  '<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" ' +
  `xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body>${body}</soapenv:Body></soapenv:Envelope>`;

export const fault = (kind: string): string =>
  envelope(
    `<soapenv:Fault><faultcode>ServerFaultCode</faultcode><faultstring></faultstring>` +
      `<detail><${kind}Fault xmlns="urn:vim25" xsi:type="${kind}"/></detail></soapenv:Fault>`,
  );

/** The simulator answers with all objects at once, and vCenter with a page and a token that is good for one use. */
export class Pages {
  readonly #size: number;
  readonly #rest = new Map<string, string[]>();

  constructor(size: number) {
    this.#size = size;
  }

  first(answer: string): string {
    return this.#page('RetrievePropertiesEx', answer.match(OBJECT) ?? []);
  }

  next(request: string): string | undefined {
    const token = /<token>(.*?)<\/token>/.exec(request)?.[1] ?? '';
    const objects = this.#rest.get(token);
    this.#rest.delete(token);
    return objects && this.#page('ContinueRetrievePropertiesEx', objects);
  }

  #page(method: string, objects: string[]): string {
    const token = objects.length > this.#size ? randomUUID() : undefined;
    if (token) this.#rest.set(token, objects.slice(this.#size));
    const page = `${token ? `<token>${token}</token>` : ''}${objects.slice(0, this.#size).join('')}`;
    return envelope(
      `<${method}Response xmlns="urn:vim25">${page && `<returnval>${page}</returnval>`}</${method}Response>`,
    );
  }
}
