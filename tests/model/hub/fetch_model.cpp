// Lets test_hub.py call fetch_model. Prints the folder, or fails with the error's message.
#include <iostream>
#include <string_view>

#include "model/hub/hub.hpp"

int main(int count, char** arguments) {
  using baton::model::HubFiles;
  if (count != 3 && count != 4) {
    std::cerr << "usage: fetch_model NAME all|metadata [REVISION]\n";
    return 2;
  }
  const HubFiles files = std::string_view(arguments[2]) == "all" ? HubFiles::all : HubFiles::metadata;
  try {
    std::cout << baton::model::fetch_model(arguments[1], count == 4 ? arguments[3] : "main", files).string()
              << '\n';
  } catch (const std::runtime_error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
