#pragma once

#include "server/job.hpp"

// The parts of requests that several endpoints have.
namespace cli::server {

inline constexpr int most_answers = 256;  ///< For one request.

/// Reads sampling, limits, stop strings and llama-server's constraints.
job read_settings(const field& body, const served_model& model);

/// Likewise, with the arguments for the template.
job read_chat_settings(const field& body, const served_model& model);

void set_template_argument(job& wanted, const std::string& name, const json& value);
void read_effort(const field& effort, job& wanted);

/// OpenAI's, with the schema nested or beside the type.
void read_format(const field& format, job& wanted);

/// A string, or a list of parts that are all text.
std::string read_content(const field& content);

tgraph::role read_role(const field& role);

/// `function` has a name, a description, and its schema under `schema_key`.
void add_tool(const field& function, const std::string& schema_key, job& wanted);

/// OpenAI's `tool_choice` and `parallel_tool_calls`.
void read_tool_choice(const field& body, job& wanted);

/// Gives the messages the shape that most templates want, and checks that this one can take the tools.
void finish_chat(job& wanted, const served_model& model);

std::vector<tgraph::token> read_tokens(const field& ids, const served_model& model);

/// A string, token ids, or a list of either. Spellings of special tokens are those tokens.
std::vector<std::vector<tgraph::token>> read_prompts(const field& prompt, const served_model& model);

}  // namespace cli::server
