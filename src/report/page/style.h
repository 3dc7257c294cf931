#pragma once

namespace burnish {

inline constexpr char page_style[] = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1d232b; --dim: #667080; --line: #e3e6eb }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --card: #1d2128; --ink: #e4e7ec; --dim: #949dab; --line: #303640 }
}
body { max-width: 1160px; margin: 0 auto; padding: 28px 20px 60px; background: var(--page); color: var(--ink);
       font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 24px; margin: 0 0 16px }
h2 { font-size: 18px; margin: 32px 0 8px }
h3, summary { font-size: 14px; font-weight: 600; margin: 0 0 6px }
summary { cursor: pointer; margin: 4px 0 }
p { margin: 0 0 10px }
p, small, th, figcaption, footer, .default { color: var(--dim) }
small { display: block }
footer { margin-top: 28px; font-size: 12px }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 8px; padding: 12px 14px;
        margin: 0 0 12px; overflow-x: auto }
.grid { display: grid; gap: 0 12px; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)) }
.wide { grid-column: 1 / -1 }
figcaption { display: flex; flex-wrap: wrap; gap: 2px 16px; margin-top: 6px; font-size: 12px }
figcaption b { color: var(--ink); font-weight: 600 }
.dot { display: inline-block; width: 9px; height: 9px; border-radius: 50%; margin-right: 6px }
svg { display: block; width: 100% }
svg text { fill: var(--dim); font-size: 11px }
svg path { stroke: var(--line) }
polygon { opacity: .2; stroke-width: 1.5; stroke-linejoin: round }
polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round }
polyline.eval { stroke-dasharray: 5 4 }
circle { fill: var(--card); stroke-width: 1.6 }
table { width: 100%; border-collapse: collapse }
th { font-weight: 500; font-size: 12px }
th, td { text-align: left; vertical-align: top; padding: 5px 14px 5px 0 }
tr + tr > td { border-top: 1px solid var(--line) }
.runs td + td, .runs th, .sizes { overflow-wrap: normal }
pre, code { font: 12.5px/1.45 ui-monospace, monospace; white-space: pre-wrap }
pre { margin: 0; max-height: 18em; overflow-y: auto }
.options td:first-child { width: 260px }
.preview, .samples { table-layout: fixed; margin-bottom: 8px }
.samples th:last-child { width: 70px }
.answers { table-layout: fixed; min-width: 640px }
.better { color: #1f8a52 } .worse { color: #d0483e }
.sizes { white-space: nowrap; width: 1% }
.bars { width: 58% }
.bars div { display: flex; height: 15px; margin: 3px 0 5px }
.weights { background: #44679f } .gradients { background: #6fa8dc } .optimizer { background: #62b5a0 }
.activations { background: #e9b44c } .kv_cache { background: #d9825f } .buffers { background: #b9c0cc }
.measured { background: var(--dim) }
)";

}  // namespace burnish
