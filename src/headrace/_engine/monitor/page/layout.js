// Where the graph's boxes and arrows go. A box is one operator, or a folded run of chained ones.

import { Graph, layout } from "./vendor/dagre.esm.js";

export const BOX = { width: 156, height: 104 };

/**
 * The operators in runs that may fold. A run ends at each channel, fork and join, and before each
 * keyed operator, so that a folded graph keeps the job's shape even if the job is a single chain.
 */
export function runsOf({ operators, edges }) {
  const runOf = new Map();
  for (const operator of operators) {
    const [input, ...others] = edges.filter((edge) => edge.to === operator.id);
    const goesOn = input && !input.how && !others.length && !operator.is_keyed
      && edges.filter((edge) => edge.from === input.from).length === 1;
    const run = goesOn ? runOf.get(input.from) : [];
    run.push(operator.id);
    runOf.set(operator.id, run);
  }
  return [...new Set(runOf.values())];
}

/** Lays the boxes out across or downwards, whichever is larger once it is fitted into `room`. */
export function arrange(boxes, edges, room) {
  const [across, down] = ["LR", "TB"].map((direction) => arrangeIn(direction, boxes, edges));
  return scaleToFit(down, room) > 1.15 * scaleToFit(across, room) ? down : across;
}

export const scaleToFit = (drawing, room) => Math.min(1, room.width / drawing.width, room.height / drawing.height);

function arrangeIn(rankdir, boxes, edges) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir, nodesep: 14, edgesep: 12, ranksep: 30, marginx: 4, marginy: 4 });
  // The library keeps nodes in plain objects, so they go by number and not by the user's ids.
  const numberOf = new Map(boxes.flatMap((ids, n) => ids.map((id) => [id, `${n}`])));
  boxes.forEach((_, n) => graph.setNode(`${n}`, { ...BOX }));
  // In this order, the library puts the script's first input at the top or on the left.
  edges.toReversed().forEach(({ from, to, how }, n) => {
    const label = how ? { how, width: 5.5 * how.length, height: 12, labelpos: "c" } : {};
    if (numberOf.get(from) !== numberOf.get(to)) graph.setEdge(numberOf.get(from), numberOf.get(to), label, `${n}`);
  });
  layout(graph);
  const { width, height } = graph.graph();
  const corner = ({ x, y }) => ({ left: x - BOX.width / 2, top: y - BOX.height / 2 });
  return {
    width,
    height,
    corners: boxes.map((_, n) => corner(graph.node(`${n}`))),
    arrows: graph.edges().map((edge) => graph.edge(edge)),
  };
}
