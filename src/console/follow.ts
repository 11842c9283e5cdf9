import type { StreamItem } from '../server/api-types.ts';
import { isPassing } from './api.ts';
import { type Page, pause } from './page.ts';

const RETRY_MS = 2000;

interface Follower {
  items(items: readonly StreamItem[]): void;
  connected(is: boolean): void;
}

/** Reads an operation's events to its end. After a lost connection it carries on from the last one. */
export async function follow({ api, signal }: Page, id: string, follower: Follower): Promise<void> {
  let last = '0';
  while (!signal.aborted) {
    try {
      const { body } = await api.open('GET /operations/:id/events', {
        params: { id },
        headers: { 'last-event-id': last },
      });
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      follower.connected(true);
      let rest = '';
      for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
        const blocks = (rest + read.value).split('\n\n');
        rest = blocks.pop() ?? '';
        const items = blocks.flatMap((block): StreamItem[] => {
          const [, number, data] = /^id: (\d+)\ndata: (.*)$/s.exec(block) ?? [];
          last = number ?? last;
          return data === undefined ? [] : [JSON.parse(data)];
        });
        follower.items(items);
        if (items.some((item) => item.type === 'operation' && item.operation.endedAt)) return;
      }
      // A server that has restarted numbers the events anew, and may have nothing after `last`.
      const operation = await api.call('GET /operations/:id', { params: { id } });
      if (operation.endedAt)
        return follower.items([{ type: 'operation', time: Date.parse(operation.endedAt), operation }]);
    } catch (error) {
      if (!isPassing(error)) throw error;
      follower.connected(false);
    }
    await pause(RETRY_MS, signal);
  }
}
