import * as z from 'zod';
import { parseFileName } from '../backup/format.ts';
import { SAFE_NAME } from '../state/errors.ts';
import type { Answer, OperationRequest, PlanRequest, Source } from './api-types.ts';

const MOST_FILES = 500;

export const clusterName = z.string().regex(SAFE_NAME, 'It cannot be the name of a cluster');
const flag = z.boolean().optional();
const word = z.string().min(1).max(100).optional();

const fileName = z
  .string()
  .max(200)
  .refine(
    (name) => !/[\\\p{Cc}]|^~/u.test(name) && name.split('/').every((part) => !/^\.{0,2}$/.test(part)),
    'Give a relative path with no "." or ".." in it',
  );

export const lifts = {
  clusterName: word,
  kubernetesVersion: word,
  osFamily: word,
  networkPlugin: word,
  cloudController: z.enum(['external', 'none']).optional(),
  provider: z.literal('local').optional(),
};

export const source: z.ZodType<Source> = z
  .strictObject({
    text: z.string().describe('A native spec, or a file of EKS Anywhere, KubeOne, Cluster API or CSE.'),
    fileName: fileName.optional(),
    files: z
      .record(fileName, z.string(), { error: 'Give each text under a relative path with no "." or ".." in it' })
      .refine((files) => Object.keys(files).length <= MOST_FILES, `Send at most ${MOST_FILES} files`)
      .optional()
      .describe('The texts of the files that it names, by their relative paths.'),
    options: z
      .strictObject({
        ...lifts,
        csi: flag,
        acceptLosses: flag,
        hardwareCsv: fileName.optional(),
        terraform: fileName.optional(),
        credentials: fileName.optional(),
        include: z.array(fileName).max(MOST_FILES).optional(),
      })
      .optional(),
  })
  .meta({ id: 'Source' });

const planning = {
  source: source.optional(),
  cluster: clusterName.optional().describe('With no source, the stored spec of this cluster is used.'),
  pruneData: flag,
  dropGroups: flag,
  abandonUnreachable: flag,
  allowRemovedApis: flag,
};
const namesCluster = (request: PlanRequest): boolean => (request.source ?? request.cluster) !== undefined;
const UNNAMED = 'Give a source or a cluster';

export const planRequest: z.ZodType<PlanRequest> = z
  .strictObject(planning)
  .refine(namesCluster, UNNAMED)
  .meta({ id: 'PlanRequest' });

const yes = flag.describe('Agree beforehand to whatever would be asked.');
const common = { cluster: clusterName, yes };

export const operationRequest: z.ZodType<OperationRequest> = z
  .discriminatedUnion('kind', [
    z
      .strictObject({
        kind: z.literal('apply'),
        ...planning,
        plan: z
          .string()
          .min(1)
          .optional()
          .describe('From the plan of the same request: exactly its changes are made, or none.'),
        yes,
      })
      .refine(namesCluster, UNNAMED),
    z.strictObject({ kind: z.literal('delete'), ...common, abandonUnreachable: flag, ignoreProtection: flag }),
    z.strictObject({ kind: z.enum(['start', 'stop', 'verify', 'backup', 'renew-certificates']), ...common }),
    z.strictObject({
      kind: z.literal('restore'),
      ...common,
      backup: z
        .string()
        .refine((file) => parseFileName(file) !== undefined, 'Give a file from the list of backups')
        .optional(),
    }),
    z.strictObject({ kind: z.enum(['reboot', 'replace']), ...common, machines: z.array(z.string().max(253)).min(1) }),
  ])
  .meta({ id: 'OperationRequest' });

export const answer: z.ZodType<Answer> = z
  .strictObject({ question: z.string(), approve: z.boolean() })
  .meta({ id: 'Answer' });

export const queryFlag = z.stringbool().optional();
