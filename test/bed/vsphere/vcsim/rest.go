package main

// Where the Automation API is stricter than the simulator.

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// vCenter chooses the host for an OVF only with DRS.
func lacksHost(body []byte) bool {
	var request struct {
		Target struct {
			Pool string `json:"resource_pool_id"`
			Host string `json:"host_id"`
		}
	}
	if json.Unmarshal(body, &request) != nil || request.Target.Pool == "" || request.Target.Host != "" {
		return false
	}
	pool := simulator.Map.Get(reference{Type: "ResourcePool", Value: request.Target.Pool}).(*simulator.ResourcePool)
	cluster := simulator.Map.Get(pool.Owner).(*simulator.ClusterComputeResource)
	return !*cluster.ConfigurationEx.(*types.ClusterConfigInfoEx).DrsConfig.Enabled
}

func serveREST(w http.ResponseWriter, body []byte, forward func(http.ResponseWriter)) {
	if lacksHost(body) {
		w.WriteHeader(400)
		fmt.Fprint(w, `{"type":"com.vmware.vapi.std.errors.invalid_argument","value":{"messages":[{"default_message":"A host is needed."}]}}`)
		return
	}
	forward(w)
}
