// What `baton up` sets for its own process before anything else. Its children inherit all of it.
#pragma once

namespace baton::cli {

// Ignores the signals that would end a process by default, and that do not ask baton to stop. A SIGHUP stays
// pending until the node is ready to act on it.
void ignore_stray_signals();

// A core file would hold prompts, KV and keys.
void forbid_core_files();

}  // namespace baton::cli
