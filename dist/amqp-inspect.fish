complete -c amqp-inspect -s r -d 'The same as FILE' -r -F
complete -c amqp-inspect -s i -l interface -d 'Capture live on this interface, or on `any`' -r
complete -c amqp-inspect -l port -d 'The broker\'s port, or `all`; repeatable. Live, the default is 5672. Files are recognised on any port' -r
complete -c amqp-inspect -s f -d 'A live capture filter in tcpdump\'s syntax, in place of the one made from --port' -r
complete -c amqp-inspect -s c -d 'Stop after N packets' -r
complete -c amqp-inspect -l duration -d 'Stop a live capture, a relay or a pipe after this long, such as 30s or 5m' -r
complete -c amqp-inspect -l listen -d 'Take clients on this port and pass them on to --upstream, with no root and no key log. ADDR is 127.0.0.1 unless given' -r
complete -c amqp-inspect -l upstream -d 'The broker: HOST:PORT, amqp://HOST[:PORT], or with TLS amqps://HOST[:PORT] or tls://HOST:PORT' -r
complete -c amqp-inspect -l upstream-ca -d 'Trust the authorities in this PEM file, in place of the system\'s' -r -F
complete -c amqp-inspect -l upstream-name -d 'The name to ask the broker for and to expect in its certificate, if not the host\'s' -r
complete -c amqp-inspect -l upstream-cert -d 'A client certificate to show the broker, as PEM' -r -F
complete -c amqp-inspect -l upstream-key -d 'The private key of --upstream-cert, if that file lacks it' -r -F
complete -c amqp-inspect -l listen-cert -d 'Speak TLS to the clients, with this certificate as PEM' -r -F
complete -c amqp-inspect -l listen-key -d 'The private key of --listen-cert, if that file lacks it' -r -F
complete -c amqp-inspect -l max-connections -d 'Turn away clients beyond this many at once' -r
complete -c amqp-inspect -l heartbeat -d 'The heartbeat timeout of connections whose start was not captured' -r
complete -c amqp-inspect -l broker-state -d 'RabbitMQ\'s own listing as JSON, for connections whose start was not captured; repeatable' -r -F
complete -c amqp-inspect -l keylog -d 'TLS secrets in the SSLKEYLOGFILE format. It may grow during a live capture' -r -F
complete -c amqp-inspect -s Y -l filter -d 'Display filter, such as \'routing_key matches "^order" && body.value.amount > 299\'' -r
complete -c amqp-inspect -l conn -d 'Only these connections, by their numbers or the names that their clients gave them, as in 1,2' -r
complete -c amqp-inspect -l channel -d 'Only this channel' -r
complete -c amqp-inspect -l since -d 'Only from this time on: \'2026-01-31 16:20:05\', 16:20, or 90s after the first packet' -r
complete -c amqp-inspect -l until -d 'Only up to this time, which is written as for --since' -r
complete -c amqp-inspect -l show -d 'Complete views in place of the report, separated by commas' -r -f -a "summary\t'The verdict and totals'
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
complete -c amqp-inspect -l group-by -d 'Statistics for each value of a field, such as headers.task' -r
complete -c amqp-inspect -l html -d 'Also write the report as one self-contained page, with charts and diagrams' -r -F
complete -c amqp-inspect -l time -d 'How to show times [default: relative in timelines, otherwise utc]' -r -f -a "relative\t'Seconds since the first packet'
utc\t''
local\t''"
complete -c amqp-inspect -l color -d 'When to use colour. NO_COLOR is honoured' -r -f -a "auto\t''
always\t''
never\t''"
complete -c amqp-inspect -s e -d 'Print this field in a column, as tshark\'s -T fields does; repeatable' -r
complete -c amqp-inspect -s E -d 'As in tshark: header=y, separator=C, quote=d|s|n, occurrence=f|l|a, aggregator=C or bom=y' -r
complete -c amqp-inspect -s w -d 'Save the packets, or those of the selected connections, as pcapng without credentials or undecoded payload' -r -F
complete -c amqp-inspect -s b -d 'Rotate -w: a new file after filesize:KB, duration:SECONDS or packets:N; files:N keeps the newest; repeatable' -r
complete -c amqp-inspect -l save-bodies -d 'Save the body of each selected message as a file in this folder' -r -F
complete -c amqp-inspect -l proto -d 'A .proto file or descriptor set for protobuf bodies, or a folder with their imports; repeatable' -r -F
complete -c amqp-inspect -l proto-type -d 'The protobuf type of messages that do not name their own, such as shop.Order' -r
complete -c amqp-inspect -l decode-with -d 'A shell command for bodies in other formats. It reads one body, and prints JSON or text' -r
complete -c amqp-inspect -l fail-on -d 'Exit with 1 if there is a finding of this severity or above, and with 2 if there is no broker traffic' -r -f -a "warning\t''
error\t''"
complete -c amqp-inspect -l allow -d 'Findings that do not count for --fail-on, separated by commas. They are still shown' -r
complete -c amqp-inspect -s T -r
complete -c amqp-inspect -l generate -d 'Print the man page, or the completions for a shell' -r -f -a "man\t''
bash\t''
zsh\t''
fish\t''"
complete -c amqp-inspect -s D -l list-interfaces -d 'List the interfaces'
complete -c amqp-inspect -s p -d 'Capture live without putting the interface into promiscuous mode'
complete -c amqp-inspect -l upstream-insecure -d 'Do not verify the broker\'s certificate'
complete -c amqp-inspect -l json -d 'JSON Lines, for jq'
complete -c amqp-inspect -l tui -d 'Browse interactively, in a list, a detail tree and bytes'
complete -c amqp-inspect -l full -d 'Cut no value and fold no run'
complete -c amqp-inspect -l no-body -d 'Leave bodies out of every view, and overwrite them in the packets that -w saves'
complete -c amqp-inspect -l ascii -d 'Draw lines, arrows and charts in ASCII'
complete -c amqp-inspect -l csv -d 'Print the columns as CSV, with a header'
complete -c amqp-inspect -l force -d 'Let -w or --html replace a file that amqp-inspect did not write'
complete -c amqp-inspect -l redact -d 'Replace bodies, and the values of the application\'s headers and properties, in every output'
complete -c amqp-inspect -l show-secrets -d 'Print and save credentials, which are otherwise masked'
complete -c amqp-inspect -s n -d 'We never resolve names, and always flush a running capture\'s lines'
complete -c amqp-inspect -s V
complete -c amqp-inspect -s h -l help -d 'Print help; --help says more than -h'
complete -c amqp-inspect -l version -d 'Print the version'
