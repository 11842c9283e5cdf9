// Bugs for `plant.ts` to put into a copy of Slipway: at least one for each thing that the model checks.

export interface Bug {
  readonly name: string;
  readonly scenario: string;
  /** What the model must say. Any other failure does not count. */
  readonly caught: RegExp;
  /** A file under `src/operations`, a text that it has once, and what takes its place. */
  readonly edits: readonly (readonly [file: string, from: string, to: string])[];
}

const bug = (name: string, scenario: string, caught: RegExp, ...edits: Bug['edits']): Bug => ({
  name,
  scenario,
  caught,
  edits,
});

const FORGET = 'await session.update(() => (record.machines = record.machines.filter((each) => each !== machine)));';
const FORGET_NODE = 'if (isNode) await forgetNode(session, machine, task);';
const DESTROY = 'if (seen) await provider.removeMachine(seen, task);';

/** A quiet run ends well with these, and only a kill or a failure shows them. */
const OF_REPEATS = [
  bug('a machine is forgotten before its Node', 'remove a worker', /^killed.*the end differs.*nodes/s, [
    'steps/membership.ts',
    FORGET_NODE,
    `${FORGET} ${FORGET_NODE}`,
  ]),
  bug('a cordon of an earlier run stays', 'upgrade', /^killed.*out of service together/, [
    'planner/mend.ts',
    'node && isCordonedBySlipway(node)',
    'false',
  ]),
  bug(
    'a half changed machine is taken for whole',
    "change a group's files and labels",
    /^killed.*the end differs.*previous/s,
    ['planner/rolls.ts', 'const { interrupted } = held;', 'const interrupted = false;'],
  ),
  bug('a repeat adds a second worker', 'add a worker', /^killed.*the end differs/s, [
    'revise.ts',
    'machine.group === name && isStaying(machine));',
    'machine.group === name && isStaying(machine) && !(machine.joining && machine.identity));',
  ]),
  bug('a repeat removes a member twice', 'remove control planes', /^killed.*(it ends with|QUORUM)/s, [
    'steps/membership.ts',
    'if (member) await client.remove(member.id,',
    'await client.remove(member!.id,',
  ]),
  bug('a repeat leaves newcomers without a generation', 'repair a lost control plane', /^killed.*keepers/s, [
    'apply.ts',
    '...(records ?',
    '...(steps.length > 0 ?',
  ]),
  bug('a repeat does not know its own copy of the state', 'move the state', /^killed.*it ends with/s, [
    'state.ts',
    'if ((await isThere()) === undefined) await',
    'await',
  ]),
  bug('a state is removed before it is copied', 'move the state', /^killed.*the end differs/s, [
    'state.ts',
    '// The same state is there',
    'await carryFiles(from, to); await from.remove(); //',
  ]),
  bug('a cordon is lifted although no drain follows', 'remove a worker', /^unconfirmed.*taken away undrained/, [
    'steps/membership.ts',
    '    });\n    // If this fails the cordon',
    'await session.update(() => (machine.leaving.final = true)); }); //',
  ]),
  bug('a reset that fails is passed over', 'delete hosts', /^refused.*is on no record/s, [
    'delete.ts',
    'provider.removeMachine(machine, task, removal)',
    'provider.removeMachine(machine, task, removal).catch(() => {})',
  ]),
  bug('the handling of a failure crashes', 'remove a worker', /^refused.*it crashed/, [
    'steps/service.ts',
    '// Should this fail too',
    'error.cause.cause; //',
  ]),
];

const OF_RECORDS = [
  bug('the first state is stored last', 'create, stacked etcd', /a load balancer is on no record/, [
    'apply.ts',
    '=> session.persist(lock, stored?.revision);',
    '=> Promise.resolve();',
  ]),
  bug('a machine is forgotten before it is destroyed', 'remove a worker', /general-2 is on no record/, [
    'steps/membership.ts',
    DESTROY,
    `${FORGET} ${DESTROY}`,
  ]),
  bug(
    'a name is given twice',
    'swap a host',
    /two machines have one name/,
    ['revise.ts', 'Math.max(most, numberIn(name)), 0);', 'most, 0);'],
    ['session.ts', 'const other = identity &&', 'const other = false &&'],
  ),
  bug("etcd's founders are not stored first", 'create on hosts', /no list of founders on record/, [
    'steps/control-plane.ts',
    'if (record.etcd.founders.length === 0) {\n    await session.update(',
    'if (record.etcd.founders.length === 0) { ((change) => change(record))(',
  ]),
  bug("etcd's founding is not stored", 'create on hosts', /its founding is not on record/, [
    'steps/control-plane.ts',
    'await session.update(({ etcd }) => (etcd.formed = true));',
    'record.etcd.formed = true;',
  ]),
];

const OF_SERVICE = [
  bug('every member can be spared', 'reboot a member while another is down', /etcd has lost its quorum/, [
    'steps/quorum.ts',
    'if (canSpare(absence, count))',
    'if (true)',
  ]),
  bug(
    'members are destroyed and not removed',
    'remove control planes',
    /etcd has lost its quorum/,
    ['steps/membership.ts', 'if (member) await client.remove(member.id, task.signal);', ''],
    ['steps/quorum.ts', 'if (canSpare(absence, count))', 'if (true)'],
  ),
  bug('lost data means a new start', "repair with all of etcd's data gone", /etcd is founded again/, [
    'hazards.ts',
    'const damage = damageOf(record, seen);',
    "record.phase = 'creating'; record.etcd.formed = false; delete record.initialized; const damage = damageOf(record, seen);",
  ]),
  bug('each member is restored alone', 'restore', /two clusters answer as one/, [
    'restore/steps.ts',
    'members,\n    token: `',
    'members: [founderOf(machine)], token: `${machine.name}',
  ]),
  bug('the wrong control planes stay behind the endpoint', 'remove control planes', /no API server answers/, [
    'steps/membership.ts',
    'isSettled(machine) || machine === newcomer',
    '!isSettled(machine)',
  ]),
  bug('servers are drained side by side', 'reboot', /out of service together/, [
    'planner/rolls.ts',
    "{ name: 'servers', max: 1 }",
    "{ name: 'servers', max: 2 }",
  ]),
  bug('a drain evicts nothing', 'remove a worker', /taken away undrained/, [
    '../kube/drain.ts',
    '.filter(mustLeave);',
    '.filter(() => false);',
  ]),
  bug('workers are upgraded first', 'upgrade', /is ahead of an API server/, [
    'planner/passes.ts',
    "...this.#rolls('etcd', spared),",
    "...this.#rolls('worker', spared),",
  ]),
  bug('an upgrade skips a minor', 'upgrade by two minors', /more than a minor apart/, [
    'versions.ts',
    'minorOf(at.version) + 1;',
    'minorOf(goal);',
  ]),
  bug('one API server gets no new key', 'rotate the encryption key', /cannot read every Secret/, [
    'rotate/encryption-key.ts',
    'const due = planes.filter(',
    'const due = planes.slice(1).filter(',
  ]),
];

const OF_OTHERS = [
  bug(
    'a stranger is taken for an emptied host',
    "repair with a stranger at a host's address",
    /what is not its own has been touched/,
    ['damage.ts', "identity !== machine.identity) return 'impostor';", "false) return 'impostor';"],
    ['session.ts', 'const other = identity &&', 'const other = false &&'],
  ),
  bug("a neighbour's state is removed too", 'delete made machines', /what is not its own has been touched/, [
    'delete.ts',
    'await lock.remove();',
    "for (const each of await context.store.list()) await (await context.store.lock(each, 'delete')).remove();",
  ]),
  bug('a stale state may act', 'scale down from a stale state', /^undisturbed: it ends with/, [
    'ownership.ts',
    'if (newest <= record.generation && !forked)',
    'if (true)',
  ]),
];

/** A quiet run leaves these too, so no comparison with it could show them. */
const OF_LEAKS = [
  bug('a machine is never destroyed', 'remove a worker', /is on no record/, ['steps/membership.ts', DESTROY, '']),
  bug('a Node stays', 'remove a worker', /the Nodes are/, ['steps/membership.ts', FORGET_NODE, '']),
  bug(
    'a member stays, and the proof lets it',
    'replace a control plane',
    /the members of etcd are/,
    ['steps/membership.ts', 'if (member) await client.remove(member.id, task.signal);', ''],
    ['proof.ts', 'if (ok) return;', 'return;'],
  ),
  bug('a backend stays', 'remove control planes', /the backends are/, [
    'steps/membership.ts',
    "if (machine.role === 'control-plane') await updateBalancer(session, task);",
    '',
  ]),
  bug("the user's Secrets go with a Node", 'remove a worker', /Secret is lost/, [
    'steps/membership.ts',
    'await unpublishMachine(',
    "await api.delete('/api/v1/namespaces/default/secrets', task.signal); await unpublishMachine(",
  ]),
  bug('a lease stays', 'add a worker', /a lease is left/, [
    'generation.ts',
    'session.atEnd(() => claim.release());',
    '',
  ]),
  bug("a machine's backup stays", "change a group's files and labels", /previous is left.*plan still has/, [
    'steps/roll.ts',
    'await this.#unpinEarlierImages();\n    await dropBackup(host, task.signal);',
    '',
  ]),
  bug('a token stays', 'add a worker', /is left to expire/, [
    '../kubeadm/join.ts',
    'await api.delete(',
    'if (false) await api.delete(',
  ]),
  bug('a rotation stays unfinished', 'rotate credentials', /unfinished work/, [
    'rotate/credentials.ts',
    '{ credentials: undefined }',
    '{}',
  ]),
];

export const BUGS: readonly Bug[] = [...OF_REPEATS, ...OF_RECORDS, ...OF_SERVICE, ...OF_OTHERS, ...OF_LEAKS];
