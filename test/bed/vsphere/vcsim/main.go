// govmomi's vCenter simulator, behind a layer that refuses what vCenter refuses. It prints its address, and ends with
// its standard input.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	_ "github.com/vmware/govmomi/pbm/simulator"
	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	// The simulator logs what is no error. A panic is still printed.
	log.SetOutput(io.Discard)
	model := simulator.VPX()
	model.Host, model.Cluster, model.Pool, model.Datastore, model.Pod = 0, 2, 1, 3, 1
	model.Machine, model.OpaqueNetwork, model.Autostart = 1, 1, false
	must(model.Create())
	defer model.Remove()
	service := model.Service
	service.Listen = &url.URL{Host: "127.0.0.1:0", User: url.UserPassword(os.Getenv("LOGIN"), os.Getenv("PASSWORD"))}
	service.RegisterEndpoints = true
	// The simulator's REST half calls its SOAP half there.
	service.NewServer()
	furnish()

	// The simulator has data races, so it gets one request at a time.
	var turn sync.Mutex
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	server := http.Server{ErrorLog: log.New(os.Stderr, "", 0)}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		turn.Lock()
		defer turn.Unlock()
		if r.URL.Path == "/bed" {
			var orders Orders
			must(json.Unmarshal(body, &orders))
			must(json.NewEncoder(w).Encode(obey(orders)))
			return
		}
		forward := func(w http.ResponseWriter) {
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			service.ServeMux.ServeHTTP(w, r)
		}
		if strings.HasPrefix(r.URL.Path, "/rest/") {
			serveREST(w, body, forward)
		} else {
			serveSOAP(w, r, body, forward)
		}
	})
	go server.Serve(listener)
	fmt.Println(listener.Addr())
	io.Copy(io.Discard, os.Stdin)
}
