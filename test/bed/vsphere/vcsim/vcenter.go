package main

// Where vCenter is stricter, or does more, than the simulator.

import (
	"bytes"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"

	"github.com/google/uuid"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vim25/xml"
)

type reference = types.ManagedObjectReference

var (
	// Clones that are under way, with what finishes them.
	cloning = map[reference]func(){}
	// The data disks that went with their VMs.
	destroyedVolumes = []string{}
)

func reply(w http.ResponseWriter, status int, body string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" `+
		`xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body>%s</soapenv:Body></soapenv:Envelope>`, body)
}

func refuse(w http.ResponseWriter, fault string, text string) {
	reply(w, 500, fmt.Sprintf(`<soapenv:Fault><faultcode>ServerFaultCode</faultcode><faultstring>%s</faultstring>`+
		`<detail><%[2]sFault xmlns="urn:vim25" xsi:type="%[2]s"/></detail></soapenv:Fault>`, html.EscapeString(text), fault))
}

func failTask(w http.ResponseWriter, call *simulator.Method, fault types.BaseMethodFault) {
	task := simulator.CreateTask(call.This, call.Name, func(*simulator.Task) (types.AnyType, types.BaseMethodFault) {
		return nil, fault
	}).Run()
	reply(w, 200, fmt.Sprintf(`<%sResponse xmlns="urn:vim25"><returnval type="Task">%s</returnval></%[1]sResponse>`, call.Name, task.Value))
}

func disksOf(vm *simulator.VirtualMachine) (disks []*types.VirtualDisk) {
	for _, device := range object.VirtualDeviceList(vm.Config.Hardware.Device).SelectByType((*types.VirtualDisk)(nil)) {
		disks = append(disks, device.(*types.VirtualDisk))
	}
	return disks
}

func backingOf(disk *types.VirtualDisk) *types.VirtualDiskFlatVer2BackingInfo {
	return disk.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
}

// A key is held once, and an empty value removes it.
func settle(options []types.BaseOptionValue) (kept []types.BaseOptionValue) {
	last := map[string]int{}
	for i, option := range options {
		last[option.GetOptionValue().Key] = i
	}
	for i, option := range options {
		if each := option.GetOptionValue(); last[each.Key] == i && each.Value != "" && each.Value != nil {
			kept = append(kept, option)
		}
	}
	return kept
}

func copyOf(hardware types.VirtualHardware) (copied types.VirtualHardware) {
	text, err := xml.Marshal(hardware)
	must(err)
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.TypeFunc = types.TypeFunc()
	must(decoder.Decode(&copied))
	return copied
}

func objection(vm *simulator.VirtualMachine, call *simulator.Method) types.BaseMethodFault {
	switch request := call.Body.(type) {
	case *types.CloneVM_Task:
		if other := simulator.Map.FindByName(request.Name, simulator.Map.Get(request.Folder).(*simulator.Folder).ChildEntity); other != nil {
			return &types.DuplicateName{Name: request.Name, Object: other.Reference()}
		}
		if request.Spec.Location.DiskMoveType == "createNewChildDiskBacking" && request.Spec.Snapshot == nil {
			return &types.InvalidArgument{InvalidProperty: "spec.snapshot"}
		}
	case *types.ReconfigVM_Task:
		if version := request.Spec.ChangeVersion; version != "" && version != vm.Config.ChangeVersion {
			return &types.ConcurrentAccess{}
		}
		for _, privilege := range settings.Denied {
			if privilege == "VApp.ApplicationConfig" && request.Spec.VAppConfigRemoved != nil {
				return &types.NoPermission{Object: vm.Self, PrivilegeId: privilege}
			}
		}
		if cores := request.Spec.NumCoresPerSocket; cores > 0 && request.Spec.NumCPUs%cores != 0 {
			return &types.InvalidArgument{InvalidProperty: "numCoresPerSocket"}
		}
		if request.Spec.MemoryMB%4 != 0 {
			return &types.InvalidArgument{InvalidProperty: "memoryMB"}
		}
		for i, each := range request.Spec.DeviceChange {
			change := each.GetVirtualDeviceConfigSpec()
			wanted, isDisk := change.Device.(*types.VirtualDisk)
			if isDisk && change.Operation == "add" && wanted.UnitNumber != nil && *wanted.UnitNumber == 7 {
				return &types.InvalidDeviceSpec{DeviceIndex: int32(i)}
			}
			for _, disk := range disksOf(vm) {
				if !isDisk || change.Operation != "edit" || disk.Key != wanted.Key || disk.CapacityInKB == wanted.CapacityInKB {
					continue
				}
				if wanted.CapacityInKB < disk.CapacityInKB || backingOf(disk).Parent != nil {
					return &types.InvalidDeviceOperation{InvalidDeviceSpec: types.InvalidDeviceSpec{DeviceIndex: int32(i)}}
				}
			}
		}
	}
	return nil
}

func clone(template *simulator.VirtualMachine, request *types.CloneVM_Task, run func()) {
	// The simulator would share the devices between the two, and put the clone on the template's host.
	host := template.Runtime.Host
	if request.Spec.Location.Host != nil {
		template.Runtime.Host = request.Spec.Location.Host
	}
	hardware, before := template.Config.Hardware, len(simulator.Map.All("VirtualMachine"))
	template.Config.Hardware = copyOf(hardware)
	run()
	template.Config.Hardware, template.Runtime.Host = hardware, host
	if len(simulator.Map.All("VirtualMachine")) == before {
		return
	}
	folder := simulator.Map.Get(request.Folder).(*simulator.Folder)
	vm := simulator.Map.FindByName(request.Name, folder.ChildEntity).(*simulator.VirtualMachine)
	vm.Config.Uuid = uuid.New().String()
	vm.Summary.Config.Uuid, vm.Config.ChangeVersion = vm.Config.Uuid, "1"
	vm.Config.VAppConfig = template.Config.VAppConfig
	vm.Config.ExtraConfig = settle(append(append([]types.BaseOptionValue{}, template.Config.ExtraConfig...), vm.Config.ExtraConfig...))
	for i, disk := range disksOf(vm) {
		if request.Spec.Location.DiskMoveType == "createNewChildDiskBacking" {
			backingOf(disk).Parent = backingOf(disksOf(template)[i])
		}
	}
	if !settings.HoldClones {
		return
	}
	// While its disks are copied, a VM has a name and no configuration.
	recent := simulator.Map.Get(reference{Type: "TaskManager", Value: "TaskManager"}).(*simulator.TaskManager).RecentTask
	var task *simulator.Task
	for _, each := range recent {
		if candidate := simulator.Map.Get(each).(*simulator.Task); candidate.Info.Name == "CloneVm" {
			task = candidate
		}
	}
	config, summary, info := vm.Config, vm.Summary.Config, task.Info
	vm.Config, vm.Summary.Config = &types.VirtualMachineConfigInfo{}, types.VirtualMachineConfigSummary{}
	task.Info.State, task.Info.Result, task.Info.Progress, task.Info.DescriptionId = "running", nil, 40, "VirtualMachine.clone"
	template.RecentTask = append(template.RecentTask, task.Self)
	cloning[vm.Self] = func() { vm.Config, vm.Summary.Config, task.Info = config, summary, info }
}

func without(all []reference, gone reference) []reference {
	simulator.RemoveReference(&all, gone)
	return all
}

func forget(vm *simulator.VirtualMachine) {
	for _, each := range simulator.Map.All("ClusterComputeResource") {
		config := each.(*simulator.ClusterComputeResource).ConfigurationEx.(*types.ClusterConfigInfoEx)
		for _, group := range config.Group {
			group.(*types.ClusterVmGroup).Vm = without(group.(*types.ClusterVmGroup).Vm, vm.Self)
		}
		for _, rule := range config.Rule {
			rule.(*types.ClusterAntiAffinityRuleSpec).Vm = without(rule.(*types.ClusterAntiAffinityRuleSpec).Vm, vm.Self)
		}
	}
}

func serveSOAP(w http.ResponseWriter, r *http.Request, body []byte, forward func(http.ResponseWriter)) {
	namespace := map[string]string{"/sdk": "urn:vim25", "/pbm": "urn:pbm"}[r.URL.Path]
	err := validate(body, namespace)
	if err == nil && !strings.HasPrefix(strings.Trim(r.Header.Get("SOAPAction"), `"`), namespace+"/") {
		err = fmt.Errorf("the SOAPAction does not name %s", namespace)
	}
	if err != nil {
		refuse(w, "InvalidRequest", err.Error())
		return
	}
	call, err := simulator.UnmarshalBody(lookUp, body)
	must(err)
	if namespace == "urn:pbm" && call.Name != "PbmRetrieveServiceContent" && call.Header.Cookie == "" {
		refuse(w, "NotAuthenticated", "The header vcSessionCookie is missing.")
		return
	}
	vm, _ := simulator.Map.Get(call.This).(*simulator.VirtualMachine)
	if _, err := r.Cookie("vmware_soap_session"); err != nil {
		forward(w)
		return
	}
	if cloning[call.This] != nil {
		refuse(w, "TaskInProgress", "Another task is already in progress.")
		return
	}
	if vm != nil {
		if fault := objection(vm, call); fault != nil {
			failTask(w, call, fault)
			return
		}
	}

	answer := httptest.NewRecorder()
	run := func() { forward(answer) }
	switch request := call.Body.(type) {
	case *types.CloneVM_Task:
		if vm == nil {
			run()
		} else {
			clone(vm, request, run)
		}
	case *types.ReconfigVM_Task:
		if run(); vm != nil && answer.Code == 200 {
			vm.Config.ExtraConfig = settle(vm.Config.ExtraConfig)
			vm.Config.ChangeVersion = uuid.New().String()
			for _, card := range cardsOf(vm) {
				if card.AddressType == "generated" {
					card.AddressType, card.MacAddress = "assigned", "00:50:56:"+net.HardwareAddr(uuid.New().NodeID()[:3]).String()
				}
			}
			if reflect.DeepEqual(request.Spec.VAppConfigRemoved, types.NewBool(true)) {
				vm.Config.VAppConfig = nil
			}
		}
	case *types.Destroy_Task:
		var volumes []string
		if vm != nil {
			volumes = volumesOf(vm)
		}
		if run(); vm != nil && simulator.Map.Get(vm.Self) == nil {
			destroyedVolumes = append(destroyedVolumes, volumes...)
			forget(vm)
		}
	case *types.ReconfigureComputeResource_Task:
		for _, change := range request.Spec.(*types.ClusterConfigSpecEx).RulesSpec {
			if rule, ok := change.Info.(*types.ClusterAntiAffinityRuleSpec); ok && len(rule.Vm) < 2 {
				failTask(w, call, &types.InvalidArgument{InvalidProperty: "vm"})
				return
			}
		}
		run()
	default:
		run()
	}
	text := answer.Body.String()
	for _, privilege := range settings.Denied {
		granted := "<privId>" + privilege + "</privId><isGranted>"
		text = strings.ReplaceAll(text, granted+"true", granted+"false")
	}
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	fmt.Fprint(w, text)
}
