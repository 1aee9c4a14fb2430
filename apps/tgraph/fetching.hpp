#pragma once

#include "arguments.hpp"

namespace cli {

/// Makes `model` a path, by fetching the model if it is one of the hub's, and sets `model_name`.
void find_model(arguments& given);

}  // namespace cli
