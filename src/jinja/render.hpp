#pragma once

#include "jinja/syntax/tree.hpp"
#include "jinja/values/budget.hpp"
#include "jinja/values/text.hpp"
#include "jinja/values/value.hpp"

// Jinja, as transformers sets it up for chat templates: `trim_blocks`, `lstrip_blocks`, loop controls, the `generation`
// tag, and a sandbox in which lists and dicts cannot be changed. What is not supported is an error, never other text.
namespace tgraph::detail::jinja {

/// Runs what `parse` gave. Any number of threads may run one template. An error names the line.
text render(const block& program, const dict& variables, budget& limits);

}  // namespace tgraph::detail::jinja
