// Places a definition's steps in columns by depth. Pure.

export const NODE_PX = { width: 164, height: 68 };
const [COLUMN_GAP_PX, ROW_GAP_PX] = [36, 12];
const UNCONNECTED_PER_ROW = 4;

/** It also takes a draft, whose `needs` may name no step, or form a cycle. */
function depthsOf(needs) {
  if ([...needs.values()].every((each) => !each.length)) {
    return new Map([...needs.keys()].map((key, index) => [key, index % UNCONNECTED_PER_ROW]));
  }
  const depths = new Map();
  function depthOf(key) {
    if (!depths.has(key)) {
      depths.set(key, 0);
      depths.set(key, Math.max(0, ...needs.get(key).map((need) => depthOf(need) + 1)));
    }
    return depths.get(key);
  }
  for (const key of needs.keys()) depthOf(key);
  return depths;
}

/** An edge that skips columns takes a slot of no height in each, so that it crosses no step. */
function slotsOf(needs) {
  const slots = new Map();
  for (const [key, column] of depthsOf(needs)) {
    slots.set(key, { key, column, height: NODE_PX.height, sources: [] });
  }
  for (const [key, itsNeeds] of needs) {
    const target = slots.get(key);
    for (const need of itsNeeds.filter((each) => slots.get(each).column < target.column)) {
      let source = slots.get(need);
      for (let column = source.column + 1; column < target.column; column++) {
        const name = `${column} ${need}`;
        if (!slots.has(name)) slots.set(name, { column, height: 0, sources: [source] });
        source = slots.get(name);
      }
      target.sources.push(source);
    }
  }
  return [...slots.values()];
}

const middleOf = (slot) => slot.y + slot.height / 2;
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const wantedMiddle = ({ sources }) => sum(sources.map(middleOf)) / (sources.length || 1);

function pathTo(slot, source) {
  const [x, y] = [source.x + NODE_PX.width, middleOf(source)];
  const bend = x + COLUMN_GAP_PX / 2;
  const through = slot.height ? "" : `h${NODE_PX.width}`;
  return `M${x} ${y}C${bend} ${y} ${bend} ${middleOf(slot)} ${slot.x} ${middleOf(slot)}${through}`;
}

export function layOut(steps) {
  const known = (step) => [step?.needs ?? []].flat().filter((need) => Object.hasOwn(steps, need));
  const slots = slotsOf(new Map(Object.entries(steps).map(([key, step]) => [key, known(step)])));
  const columnCount = Math.max(0, ...slots.map((slot) => slot.column + 1));
  for (let column = 0; column < columnCount; column++) {
    const own = slots.filter((slot) => slot.column === column);
    let freeY = 0;
    for (const slot of own.sort((a, b) => wantedMiddle(a) - wantedMiddle(b))) {
      slot.x = column * (NODE_PX.width + COLUMN_GAP_PX);
      slot.y = Math.max(freeY, wantedMiddle(slot) - slot.height / 2);
      freeY = slot.y + slot.height + ROW_GAP_PX;
    }
  }
  return {
    nodes: slots.filter((slot) => slot.height).sort((a, b) => a.x - b.x || a.y - b.y),
    path: slots.flatMap((slot) => slot.sources.map((source) => pathTo(slot, source))).join(""),
    width: Math.max(0, ...slots.map((slot) => slot.x + NODE_PX.width)),
    height: Math.max(0, ...slots.map((slot) => slot.y + slot.height + 1)),
  };
}
