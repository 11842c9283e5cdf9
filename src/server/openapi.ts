import * as z from 'zod';
import { ownVersion } from '../cli/version.ts';
import { errorBody, streamItem } from './answers.ts';
import { API, type Route } from './route.ts';

type Json = Record<string, unknown>;

/** The OpenAPI document, made from the same table and schemas as the routes themselves. */
export function openApi(routes: readonly Route[]): Json {
  const schemas: Json = {};
  const convert = (schema: z.ZodType): Json => {
    // Wrapped, so that a named schema becomes a reference even at the top.
    const json = JSON.stringify(z.toJSONSchema(z.object({ it: schema }), { io: 'input' }));
    const { $defs, properties } = JSON.parse(json.replaceAll('#/$defs/', '#/components/schemas/'));
    Object.assign(schemas, $defs);
    return properties.it;
  };
  const json = (schema: z.ZodType): Json => ({ 'application/json': { schema: convert(schema) } });
  const failure = { description: 'What is wrong, and what to do about it.', content: json(errorBody) };
  convert(streamItem);

  const describe = ({
    name,
    summary,
    access,
    path,
    query,
    body,
    takesFile,
    answer,
    produces,
    status = 200,
  }: Route): Json => {
    const fields = Object.entries((query && (z.toJSONSchema(query, { io: 'output' }).properties as Json)) ?? {});
    const content = produces ? { [produces]: {} } : json(answer ?? z.looseObject({}));
    return {
      operationId: name,
      summary,
      ...(access === 'public' && { security: [] }),
      ...((access === 'viewer' || access === 'operator') && { 'x-role': access }),
      parameters: [
        ...[...path.matchAll(/:(\w+)/g)].map(([, part]) => ({
          name: part,
          in: 'path',
          required: true,
          schema: { type: 'string' },
        })),
        ...fields.map(([field, schema]) => ({ name: field, in: 'query', schema })),
      ],
      ...(body && {
        requestBody: { required: true, content: takesFile ? { '*/*': { schema: convert(body) } } : json(body) },
      }),
      responses: { [status]: { description: summary, ...(status < 300 && { content }) }, default: failure },
    };
  };
  const paths: Record<string, Json> = {};
  for (const route of routes)
    (paths[route.path.replace(/:(\w+)/g, '{$1}')] ??= {})[route.method.toLowerCase()] = describe(route);
  return {
    openapi: '3.1.0',
    info: { title: 'Slipway', version: ownVersion() },
    servers: [{ url: API }],
    security: [{ token: [] }],
    paths,
    components: { schemas, securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
  };
}
