// Builds a chat's `messages` from another API's items or blocks, one at a time.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/http/json_text.hpp"
#include "actors/front/gateway/translate/translation.hpp"

namespace baton::http {

class ChatBuilder {
 public:
  explicit ChatBuilder(const ChatTraits& traits) : keeps_later_system_(traits.keeps_later_system) {}

  // If the template would not keep it in its place, it joins the first system message or becomes the user's.
  void add_system(std::string_view text);
  void add_user(std::string_view text);
  // Adds to the last message, if that is the user's.
  void continue_user(std::string_view text);

  // A reply's reasoning, text and calls make one message, so these three add to the last message if that is
  // the assistant's.
  void add_reasoning(std::string_view text);
  void add_answer(std::string_view text);
  // `field` is where the request has the call's id. A call that was cut short needs no result.
  void add_call(std::string_view id, std::string_view name, Json arguments, std::string field,
                bool is_whole = true);
  // If the last message is a reply with text and no calls, what follows is another reply.
  void end_finished_reply();

  // Throws an ApiError that names `field`, if no call with that id still lacks its result.
  void add_result(std::string_view id, std::string_view text, const std::string& field);

  // These two remove the reasoning of earlier turns. A turn is all that follows one message of the user's,
  // and the first counts only the turns that have reasoning.
  void keep_reasoning_of_last(int turns);
  void keep_reasoning_of_current_turn();

  // Most templates write no ids, so the model pairs results with calls by their order. Each result therefore
  // goes after its reply, in the order of the calls, and a missing one throws ApiError.
  Json take_messages();

 private:
  struct Call {
    std::size_t reply;  // Its place in `messages_`.
    std::string id;
    std::string field;
    bool is_whole;
    std::optional<std::string> result;
  };

  bool ends_with(std::string_view role) const {
    return !messages_.empty() && messages_.back()["role"] == role;
  }
  Json& add_message(std::string_view role, std::string_view text);
  Json& reply();

  bool keeps_later_system_;
  Json messages_ = Json::array();
  bool takes_more_ = false;  // The last message is to be continued by the next of its role.
  std::vector<Call> calls_;
  std::multimap<std::string, std::size_t, std::less<>> unanswered_;  // Places in `calls_`, by id.
};

// The last step of a translation. `translated` are the fields that `messages` was made from.
void rewrite_as_chat(Json& body, std::initializer_list<const char*> translated, Json changes, Json messages);

}  // namespace baton::http
