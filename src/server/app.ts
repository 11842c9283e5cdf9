import rateLimit from '@fastify/rate-limit';
import fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { codeOf, SlipwayError } from '../model/error.ts';
import { describeSize } from '../util/text.ts';
import { serveConsole } from './console.ts';
import { bodyOf, refusal, reported, statusOf } from './errors.ts';
import { Gate } from './gate.ts';
import { API, type Services } from './route.ts';

export interface Tls {
  readonly cert: string;
  readonly key: string;
}

const HEADERS = {
  'content-security-policy':
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cross-origin-opener-policy': 'same-origin',
  'cache-control': 'no-store',
};

/** The framework's errors as Slipway's. */
function explained(error: unknown, { config, report }: Services): SlipwayError {
  if (error instanceof SlipwayError) return error;
  const { statusCode = 500, message = '' } = (error ?? {}) as Partial<FastifyError>;
  if (statusCode === 413) {
    const limit = describeSize(config.limits.bodyBytes);
    return refusal(
      'REQUEST_TOO_LARGE',
      `The request is larger than ${limit}.`,
      'Send less, or have limits.bodyBytes raised.',
    );
  }
  if (statusCode < 500) return refusal('REQUEST_INVALID', `${message.slice(0, 200)}.`, `See ${API}/openapi.json.`);
  return reported(error, report);
}

export async function createApp(services: Services, tls: Tls | undefined): Promise<FastifyInstance> {
  const fail = (thrown: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    const error = explained(thrown, services);
    if (codeOf(error) === 'UNAUTHENTICATED') reply.header('www-authenticate', 'Bearer');
    reply.removeHeader('content-disposition').removeHeader('location');
    reply
      .headers(HEADERS)
      .code(statusOf(error))
      .type('application/json')
      .send(gate.failed(request, bodyOf(error)));
  };
  const app = fastify({
    https: tls ?? null,
    bodyLimit: services.config.limits.bodyBytes,
    requestTimeout: 60_000,
    forceCloseConnections: true,
    exposeHeadRoutes: false,
    frameworkErrors: fail,
  }) as unknown as FastifyInstance;
  await app.register(rateLimit, { global: false });
  const gate = new Gate(app, services);

  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_, body, done) => done(null, body));
  app.addHook('onRequest', async (_, reply) => void reply.headers(HEADERS));
  app.setErrorHandler(fail);
  app.setNotFoundHandler((request, reply) =>
    fail(refusal('NOT_FOUND', 'There is no such route.', `See ${API}/openapi.json.`), request, reply),
  );
  for (const route of services.routes) {
    app.route({
      method: route.method,
      url: API + route.path,
      onRequest: (request, reply) => gate.admit(route, request, reply),
      handler: (request, reply) => gate.handle(route, request, reply),
      onSend: (request, reply) => gate.record(route, request, reply),
    });
  }
  serveConsole(app);
  return app;
}
