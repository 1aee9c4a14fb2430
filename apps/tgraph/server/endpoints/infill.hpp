#pragma once

#include "server/job.hpp"

namespace cli::server {

/// Makes the job's prompt one that asks for the code between two texts. `files` is llama-server's `input_extra`, and
/// `begun` is the start of the answer.
void fill_in_the_middle(job& wanted, const served_model& model, std::string_view before, std::string_view after,
                        std::span<const field> files = {}, std::string_view begun = {});

}  // namespace cli::server
