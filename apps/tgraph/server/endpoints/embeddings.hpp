#pragma once

#include <tgraph/text/embedder.hpp>

#include <functional>

#include "server/job.hpp"

namespace cli::server {

/// Runs the model. The flag says that a reranker's scores are wanted.
using embed_function = std::function<std::vector<std::vector<float>>(std::span<const tgraph::encoder_input>, bool)>;
using embedding_query = json (*)(const field& body, const served_model& model, const embed_function& embed);

/// It is defined beside the HTTP library, which has the code.
std::string in_base64(std::span<const std::byte> bytes);

json answer_embeddings(const field& body, const served_model& model, const embed_function& embed);
json answer_rerank(const field& body, const served_model& model, const embed_function& embed);

}  // namespace cli::server
