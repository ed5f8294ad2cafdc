// The documents that Python writes (payload.py, inspector/views/tensor_detail.py), and the front end's state.

interface Columns {
  count: number;
  /** With codes, the values are the distinct ones, and each row has the position of its own. */
  columns: [key: string, values: any[], codes?: number[]][];
}

/** A logged tensor, or an instruction where there is no diff. Metrics are further keys. */
interface Row {
  row: number;
  method: string;
  run?: number;
  /** Null for an output of the program. */
  instruction: number | null;
  /** Whether it stands for several of the user's operators. */
  partition?: boolean;
  op: string;
  module: string;
  backend: string;
  source?: string;
  status?: "ok" | "culprit" | "inherited" | "unchecked";
  edge_nodes: string[];
  /** Those of them that its status is about. */
  judged_nodes: string[];
  aten_nodes: string[];
  [column: string]: any;
}

interface GraphNode {
  name: string;
  op: string;
  kind: "operator" | "quantizing" | "input" | "weight" | "bookkeeping";
  outputs: string[];
  handle: number | null;
  aten_node: string | null;
  aten_op: string;
  module: string;
  source: string;
  frames: number[];
  instruction: number | null;
  backend: string;
  delegated: boolean;
}

/** A box of folding.py. A child that is a number is a node without a label. */
interface Folding {
  label: string;
  module: string;
  node?: number;
  children?: (Folding | number)[];
  layout?: number;
  repeats?: number;
  is_module?: boolean;
}

interface GraphDocument {
  nodes: Columns;
  root: Folding;
  /** Without the quantize and dequantize nodes, where there are any. */
  plain_root?: Folding;
  layouts: { spots: [rank: number, column: number][]; routes: number[][] }[];
}

interface Share {
  method: string | null;
  share: number;
  edge_nodes: string[];
  aten_nodes: string[];
}

interface Metric {
  key: string;
  label: string;
  own: string | null;
  style: string;
  larger_is_better: boolean;
}

/** Heights run from 0 to 1,000. `exact` and `broken` are those of the lanes for zero and for NaN. */
interface Chart {
  ticks: [string, number][];
  heights: Record<string, (number | null)[]>;
  partitions: [number, number][];
  exact: number;
  broken: number;
}

interface Frame {
  file: string;
  line: number;
  function: string;
  text: string;
}

interface Link {
  aten_node?: string | null;
  instruction?: number | null;
  method?: string | null;
  run?: number | null;
  row?: number | null;
  module?: string | null;
  source?: string | null;
}

interface Figure {
  data: any[];
  layout: any;
}

interface SectionBase {
  title: string;
  caption: string;
  group: string;
  half: boolean;
  routine: boolean;
}
interface TextSection extends SectionBase {
  type: "text";
  paragraphs: string[];
  tone: string;
  preformatted: boolean;
}
interface FiguresSection extends SectionBase {
  type: "figures";
  figures: { label: string; value: string; detail: string; tone: string }[];
}
interface TableSection extends SectionBase {
  type: "table";
  columns: { key: string; label: string; kind: string; bar: boolean }[];
  rows: Columns;
  links: (Link | null)[];
}
interface PlotSection extends SectionBase {
  type: "plot";
  figure: Figure;
  height: number;
  links: (Link | null)[];
}
interface EntriesSection extends SectionBase {
  type: "entries";
  entries: { facts: (string | null)[]; lines: (string | null)[]; tone: string; link: Link | null }[];
}
interface ShadedSection extends SectionBase {
  type: "shaded";
  spans: { text: string; shade: number; note: string; marked: boolean; link: Link | null }[];
}
type Section = EntriesSection | ShadedSection | TextSection | FiguresSection | TableSection | PlotSection;

interface Mark {
  method: string;
  aten_node: string;
  blame: "culprit" | "suspect";
  text: string;
}

interface Page {
  title: string;
  summary: string;
  verdict: "match" | "diverged" | "inconclusive" | null;
  notes: string[];
  remarks: string[];
  checked: number;
  total: number;
  rows: Columns;
  culprits: number[];
  marks: Mark[];
  short_names: [string, string][];
  opening_row: number | null;
  opening_tab: string;
  metrics: Metric[];
  graphs: [string, GraphDocument][];
  aten_graphs: string[];
  frames: Frame[];
  files: [string, string[]][];
  shares: string[];
  sections: Section[];
  tabs: string[];
  left_out?: { tensors: string; source: string };
}

/** One slice as base64 arrays. Where a cell stands for a block, `offsets` says which element it shows. */
interface Plane {
  index: number;
  start: number;
  grid: [number, number];
  block: [number, number];
  wrapped: boolean;
  bytes: 4 | 8;
  offsets: string | null;
  device: string;
  reference: string | null;
}

interface Histogram {
  low: number;
  width: number;
  counts: Record<string, number[]>;
  nonfinite: Record<string, number>;
}

/** The device's tensor against one reference. Unless `compared`, it has only `planes` and `values`. */
interface TensorView {
  compared: boolean;
  planes: Plane[];
  values: Histogram;
  differing: number;
  differences: Histogram;
  channels: { axis: number; step: number; max: number[]; mean: number[]; nonfinite: number[] }[];
  magnitude: { magnitude: number[]; mean: number[]; max: number[]; at_zero: number };
  worst: { at: number; device: any; reference: any }[];
}

interface Overview {
  shape: number[];
  slice_axes: number[];
  views: Record<string, TensorView>;
  note: string;
}

/** The part of the state that a host keeps: in the URL fragment, or in a trait. */
interface Place {
  row: number | null;
  /** Where no row is selected, one of the method and run that are in view. */
  anchor?: number | null;
  /** At most one of these four is set. The row is then one that is about it, if there is one. */
  node: string | null;
  aten: string | null;
  module: string | null;
  line: string | null;
  tab: string;
  group: string;
}

interface State extends Place {
  metric: string;
  /** The rows that pass the search and the filters, in execution order. */
  visible: Row[];
  dark: boolean;
}

interface Host {
  page: Page;
  place: Partial<Place>;
  onMove(place: Place): void;
  plotly(): Promise<any>;
  /** See `parts_of` in payload.py. */
  part(name: string): Promise<any>;
  /** Null for a row that a report left out. */
  overview(row: number): Promise<Overview | null>;
  /** Absent in a report, which has only the slices of its overviews. */
  plane?(row: number, against: string, index: number): Promise<Plane>;
}

interface Context {
  host: Host;
  model: import("./model.js").Model;
  store: import("./store.js").Store;
  /** Selects a row, a node, a module or a line. */
  select(place: Partial<Place>): void;
  /** Aborted when the explorer is removed. */
  signal: AbortSignal;
}

type Child = Node | string | number | null | undefined | false | Child[];
