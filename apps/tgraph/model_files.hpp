#pragma once

#include <filesystem>
#include <string>

// The files that MODEL stands for. The command must not write them, nor trust them once something else has.
namespace cli {

/// Throws if `out` is a shard of the model or a file in its folder, under any name.
void refuse_to_overwrite(const std::string& model, const std::filesystem::path& out);

/// Weights are mapped, not copied, so a new download over them changes the results or raises SIGBUS.
/// This notes the state of their files, and turns that signal into a message and status 1. Call it once.
void watch_weights(const std::string& model);

/// Throws if a watched file has changed. Call it before giving out a result.
void check_weights();

}  // namespace cli
