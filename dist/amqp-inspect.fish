complete -c amqp-inspect -s r -d 'Read this capture. The -r can be left out' -r -F
complete -c amqp-inspect -s i -l interface -d 'Capture live on this interface, or on `any`' -r
complete -c amqp-inspect -l port -d 'Name the broker\'s port, or `all` for every default port; repeatable' -r
complete -c amqp-inspect -s f -d 'Capture what this tcpdump filter selects, in place of --port' -r
complete -c amqp-inspect -s c -d 'Stop after N packets' -r
complete -c amqp-inspect -l duration -d 'Stop a live capture, a relay or a pipe after this long, such as 30s or 5m' -r
complete -c amqp-inspect -l listen -d 'Accept clients on this port, and relay them to --upstream' -r
complete -c amqp-inspect -l upstream -d 'Relay to this broker: HOST:PORT or amqp://HOST[:PORT], or for TLS amqps://HOST[:PORT] or tls://HOST:PORT' -r
complete -c amqp-inspect -l upstream-ca -d 'Trust the authorities in this PEM file, in place of the system\'s' -r -F
complete -c amqp-inspect -l upstream-name -d 'Use this name for SNI and to check the broker\'s certificate' -r
complete -c amqp-inspect -l upstream-cert -d 'Show the broker this PEM client certificate' -r -F
complete -c amqp-inspect -l upstream-key -d 'Read the key of --upstream-cert from this file' -r -F
complete -c amqp-inspect -l listen-cert -d 'Speak TLS to the clients, with this PEM certificate' -r -F
complete -c amqp-inspect -l listen-key -d 'Read the key of --listen-cert from this file' -r -F
complete -c amqp-inspect -l max-connections -d 'Turn away clients beyond this many at once' -r
complete -c amqp-inspect -l heartbeat -d 'Assume this heartbeat timeout for connections that were already open' -r
complete -c amqp-inspect -l broker-state -d 'Read the names and settings of open connections from RabbitMQ\'s JSON; repeatable' -r -F
complete -c amqp-inspect -l keylog -d 'TLS secrets in the SSLKEYLOGFILE format. It may grow during a live capture' -r -F
complete -c amqp-inspect -s Y -l filter -d 'Display filter, such as \'routing_key matches "^order" && body.value.amount > 299\'' -r
complete -c amqp-inspect -l conn -d 'Only these connections, by their numbers or the names that their clients gave them, as in 1,2' -r
complete -c amqp-inspect -l channel -d 'Only this channel' -r
complete -c amqp-inspect -l since -d 'Only from this time on: \'2026-01-31 16:20:05\', 16:20, or 90s after the first packet' -r
complete -c amqp-inspect -l until -d 'Only up to this time, which is written as for --since' -r
complete -c amqp-inspect -l show -d 'Print these views in place of the report, as in findings,stats' -r -f -a "summary\t'The verdict and totals'
findings\t'What went wrong, the evidence, what to do'
connections\t'Who connected, and how it ended'
messages\t'Each message\'s Envelope, properties and body'
timeline\t'Each channel\'s commands, with reply times'
heartbeats\t'Silences against the timeout, for each direction'
commands\t'One line for each command'
frames\t'One line for each frame; with --full, its bytes'
journeys\t'Each publish with its confirm, deliveries and acks; RPC calls'
stats\t'Rates, sizes, latencies, busiest routes, consumers'
topology\t'Exchanges, bindings, queues and consumers'
all\t'All of them'"
complete -c amqp-inspect -l group-by -d 'Print statistics for each value of a field, such as headers.task' -r
complete -c amqp-inspect -l html -d 'Also write the report as one HTML page, with charts' -r -F
complete -c amqp-inspect -l time -d 'How to show times [default: relative in timelines, otherwise utc]' -r -f -a "relative\t'Seconds since the first packet'
utc\t''
local\t''"
complete -c amqp-inspect -l color -d 'When to use colour. NO_COLOR is honoured' -r -f -a "auto\t''
always\t''
never\t''"
complete -c amqp-inspect -s e -d 'Print this field in a column, as tshark\'s -T fields does; repeatable' -r
complete -c amqp-inspect -s E -d 'Format the columns as in tshark: header=y, separator=C, quote=d|s|n, occurrence=f|l|a, aggregator=C or bom=y' -r
complete -c amqp-inspect -s w -d 'Save the packets as pcapng, without credentials' -r -F
complete -c amqp-inspect -s b -d 'Start a new file for -w after filesize:KB, duration:SECONDS or packets:N. Add -b files:N to keep only the newest' -r
complete -c amqp-inspect -l save-bodies -d 'Save the body of each selected message as a file in this folder' -r -F
complete -c amqp-inspect -l proto -d 'Decode protobuf with this .proto file or descriptor set, or find imports in this folder; repeatable' -r -F
complete -c amqp-inspect -l proto-type -d 'Assume this protobuf type, such as shop.Order, if a message names none' -r
complete -c amqp-inspect -l decode-with -d 'Decode other formats with this shell command, which reads one body and prints JSON or text' -r
complete -c amqp-inspect -l fail-on -d 'Exit with 1 if there is a finding of this severity or above, and with 2 if there is no broker traffic' -r -f -a "warning\t''
error\t''"
complete -c amqp-inspect -l allow -d 'Findings that do not count for --fail-on, separated by commas. They are still shown' -r
complete -c amqp-inspect -s T -r
complete -c amqp-inspect -l generate -d 'Print the man page, or the completions for a shell' -r -f -a "man\t''
bash\t''
zsh\t''
fish\t''"
complete -c amqp-inspect -s D -l list-interfaces -d 'List the interfaces'
complete -c amqp-inspect -s p -d 'Do not put the interface into promiscuous mode'
complete -c amqp-inspect -l upstream-insecure -d 'Do not verify the broker\'s certificate'
complete -c amqp-inspect -l json -d 'Print JSON Lines'
complete -c amqp-inspect -l tui -d 'Browse the commands, their fields and their bytes'
complete -c amqp-inspect -l full -d 'Show long values whole, and list repeats one by one'
complete -c amqp-inspect -l no-body -d 'Leave bodies out of every view, and out of what -w saves'
complete -c amqp-inspect -l ascii -d 'Draw lines, arrows and charts in ASCII'
complete -c amqp-inspect -l csv -d 'Print the columns as CSV, with a header'
complete -c amqp-inspect -l force -d 'Let -w or --html replace a file that amqp-inspect did not write'
complete -c amqp-inspect -l redact -d 'Replace bodies and the application\'s header and property values with pseudonyms, in every output'
complete -c amqp-inspect -l show-secrets -d 'Print and save credentials, which are otherwise masked'
complete -c amqp-inspect -s n -d 'We never resolve names, and always flush a running capture\'s lines'
complete -c amqp-inspect -s V
complete -c amqp-inspect -s h -l help -d 'Print help. --help says more than -h'
complete -c amqp-inspect -l version -d 'Print the version'
