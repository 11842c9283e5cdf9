import { Readable } from 'node:stream';
import * as z from 'zod';
import * as answers from '../answers.ts';
import type { Operation, OperationRequest } from '../api-types.ts';
import { begin } from '../perform.ts';
import * as requests from '../requests.ts';
import { API, type Route, type TenantCall, tenantRoute } from '../route.ts';
import { shownTo } from '../shown.ts';

type AnyCall = TenantCall<unknown, unknown>;

function noted({ note }: AnyCall, operation: Operation, detail?: string): Operation {
  Object.assign(note, { cluster: operation.cluster, operation: operation.id, detail });
  return operation;
}

async function accept(call: AnyCall, request: OperationRequest): Promise<Operation> {
  call.note.cluster = request.cluster;
  const operation = await begin(call, call.principal.name, request);
  call.reply.header('location', `${API}/tenants/${call.tenant.name}/operations/${operation.id}`);
  return noted(call, operation, request.kind);
}

/** A stream ends with its token, so that a role which has been taken away does not live on in it. */
async function* eventsOf(call: AnyCall): AsyncGenerator<string> {
  const { runs, params, request, signal, principal } = call;
  const after = Number(/^\d{1,15}$/.exec(String(request.headers['last-event-id']))?.[0] ?? 0);
  for await (const batch of runs.follow(params.id, after, signal)) {
    const events = batch.map(([id, item]) => `id: ${id}\ndata: ${shownTo(call, item)}\n\n`);
    yield events.join('') || ': waiting\n\n';
    if (Date.now() > (principal.expiresAt ?? Infinity)) return;
  }
}

const changing = { method: 'POST', access: 'operator', answer: answers.operation } as const;

export const OPERATION_ROUTES: readonly Route[] = [
  tenantRoute({
    ...changing,
    name: 'start-operation',
    path: '/operations',
    status: 202,
    summary: 'Starts an operation. Before changes that disrupt or destroy, it waits for an answer.',
    body: requests.operationRequest,
    handle: (call) => accept(call, call.body),
  }),
  tenantRoute({
    ...changing,
    name: 'apply-file',
    path: '/clusters',
    status: 202,
    summary: "Starts an apply of the file that is the body: a native spec, or another tool's YAML or JSON.",
    body: z.string(),
    takesFile: true,
    query: z.strictObject({
      ...requests.lifts,
      csi: requests.queryFlag,
      acceptLosses: requests.queryFlag,
      yes: requests.queryFlag,
    }),
    handle(call) {
      const { yes, ...options } = call.query;
      return accept(call, { kind: 'apply', source: { text: call.body, options }, yes });
    },
  }),
  tenantRoute({
    name: 'list-operations',
    method: 'GET',
    path: '/operations',
    access: 'viewer',
    summary: 'The operations, the newest first.',
    query: z.strictObject({ cluster: requests.clusterName.optional() }),
    answer: answers.operations,
    handle: ({ runs, query }) => ({
      operations: runs.list().filter(({ cluster }) => cluster === (query.cluster ?? cluster)),
    }),
  }),
  tenantRoute({
    name: 'get-operation',
    method: 'GET',
    path: '/operations/:id',
    access: 'viewer',
    summary: 'One operation, with its question, result or failure.',
    answer: answers.operation,
    handle: ({ runs, params }) => runs.get(params.id),
  }),
  tenantRoute({
    name: 'follow-operation',
    method: 'GET',
    path: '/operations/:id/events',
    access: 'viewer',
    summary:
      'Server-sent events with an Event as their data, from the start or from after Last-Event-ID, until the operation ends.',
    produces: 'text/event-stream',
    handle(call) {
      call.runs.get(call.params.id);
      call.reply.header('x-accel-buffering', 'no');
      return Readable.from(eventsOf(call), { objectMode: false });
    },
  }),
  tenantRoute({
    ...changing,
    name: 'answer-operation',
    path: '/operations/:id/answer',
    summary: 'Agrees to the changes of a question, or declines them.',
    body: requests.answer,
    handle(call) {
      const run = call.runs.running(call.params.id);
      run.answer(call.body);
      return noted(call, run.operation, call.body.approve ? 'approved' : 'declined');
    },
  }),
  tenantRoute({
    ...changing,
    name: 'cancel-operation',
    path: '/operations/:id/cancel',
    summary: 'Interrupts an operation. The same request resumes it.',
    handle(call) {
      const run = call.runs.running(call.params.id);
      run.cancel(call.principal.name);
      return noted(call, run.operation);
    },
  }),
];
