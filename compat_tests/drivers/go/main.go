// The drivers for the Go client libraries, in one program: its argument names the library.
package main

import (
	"log"
	"os"

	"wirebroker/compat/bridge"
	"wirebroker/compat/franzgo"
	"wirebroker/compat/kafkago"
	"wirebroker/compat/saramago"
)

func main() {
	libraries := map[string]bridge.Library{
		"franz-go": franzgo.Library,
		"kafka-go": kafkago.Library,
		"sarama":   saramago.Library,
	}
	library, known := libraries[os.Args[len(os.Args)-1]]
	if !known {
		log.Fatal("usage: driver franz-go|kafka-go|sarama")
	}
	if err := library.Serve(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
