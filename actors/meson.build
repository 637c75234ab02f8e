subdir('gateway/http')
subdir('chat')
