// Exports a trace for ui.perfetto.dev: each rank's steps, each request's stages, and the log.
#pragma once

#include <filesystem>
#include <vector>

#include "actors/observe/trace/reader.hpp"

namespace baton::trace {

// Writes the Trace Event JSON format. Throws std::runtime_error if the file cannot be written.
void write_perfetto(const std::vector<Segment>& segments, const std::filesystem::path& file);

}  // namespace baton::trace
