// Command app is an application behind the ingress proxy, for tests.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body) // A wrong size tells.
		w.Header().Set("Content-Type", "text/plain")
		_, _ = fmt.Fprintf(w, "app %s %s %d\n", r.Header.Get("X-Forwarded-Proto"), r.Header.Get("X-Forwarded-For"), size)
	})
	http.HandleFunc("/socket", func(w http.ResponseWriter, _ *http.Request) {
		if conn, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, buffered)
		}
	})
	log.Print((&http.Server{Addr: ":8080", ReadHeaderTimeout: time.Minute}).ListenAndServe())
	os.Exit(1)
}
