import { createLogUpdate } from 'log-update';
import { renderFinding } from '../render.ts';
import type { Screen } from '../terminal.ts';
import { printable, type Style } from '../text.ts';
import { Board, FRAME_MS } from './board.ts';
import type { ProgressView } from './view.ts';

/** Redraws the board in place. Notes and findings scroll away above it. */
export function liveView(screen: Screen, style: Style): ProgressView {
  // A hidden cursor would stay hidden after a kill.
  const update = createLogUpdate(screen, { showCursor: true });
  let board = new Board();
  let timer: NodeJS.Timeout | undefined;

  const draw = (): void => {
    // Lines that wrap or scroll off the top could not be erased again.
    const size = { columns: (screen.columns || 80) - 1, rows: Math.max((screen.rows || 24) - 2, 1) };
    update(board.draw(size, performance.now(), style).join('\n'));
  };

  return {
    show(event) {
      if ('step' in event) {
        board.record(event, performance.now());
        timer ??= setInterval(draw, FRAME_MS).unref();
        return;
      }
      if (timer) update.clear();
      screen.write(`${event.type === 'note' ? printable(event.message) : renderFinding(event.finding, style)}\n`);
    },
    close() {
      if (!timer) return;
      clearInterval(timer);
      timer = undefined;
      draw();
      update.done();
      screen.write('\n');
      board = new Board();
    },
  };
}
