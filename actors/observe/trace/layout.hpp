// Converts a model::CacheLayout to and from the message that a trace holds, so that replay needs no model.
#pragma once

#include "messages/trace.pb.h"
#include "model/cache/cache_layout.hpp"

namespace baton::trace {

inline msg::Layout to_message(const model::CacheLayout& layout) {
  msg::Layout saved;
  saved.set_page_tokens(layout.page_tokens);
  saved.set_state_pages(layout.state_pages);
  saved.set_depends_on_next_token(layout.depends_on_next_token);
  for (const model::CacheStream& stream : layout.streams) {
    msg::Layout::Stream& each = *saved.add_streams();
    each.set_layers(stream.layers);
    each.set_row_bytes(stream.row_bytes);
    each.set_tokens_per_row(stream.tokens_per_row);
    each.set_is_replicated(stream.placement == model::Placement::replicated);
    each.set_heads(stream.heads);
    each.set_query_heads(stream.query_heads);
    each.set_is_state(stream.kind == model::PageKind::state);
  }
  return saved;
}

inline model::CacheLayout to_layout(const msg::Layout& saved) {
  using model::Placement;
  model::CacheLayout layout{.page_tokens = saved.page_tokens(),
                            .state_pages = saved.state_pages(),
                            .depends_on_next_token = saved.depends_on_next_token()};
  for (const msg::Layout::Stream& each : saved.streams()) {
    layout.streams.push_back(
        {.layers = each.layers(),
         .row_bytes = each.row_bytes(),
         .tokens_per_row = each.tokens_per_row(),
         .placement = each.is_replicated() ? Placement::replicated : Placement::sharded_by_head,
         .heads = each.heads(),
         .query_heads = each.query_heads(),
         .kind = each.is_state() ? model::PageKind::state : model::PageKind::kv});
  }
  return layout;
}

}  // namespace baton::trace
