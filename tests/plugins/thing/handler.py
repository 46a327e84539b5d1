"""A fake cloud in $FAKE_CLOUD/cloud.json, which refuses whatever is asked out of order.

`script/ACTION-Label` holds one behaviour a line. Each call takes the first line, and one that ends
in `*` is never used up:

    fail, denied, throttle   answer FAILED, having done nothing
    half                     apply the change, then answer FAILED with the model
    pending                  answer IN_PROGRESS with a callback context
    crash, garbage, hang     give no answer, having done nothing
    vanish                   apply the change, then crash
    hold                     apply the change, and answer once the file `release` exists
    stall                    do nothing, and ask for a retry once the file `release` exists
"""

import fcntl
import json
import os
import sys
import time
from pathlib import Path

HOME = Path(os.environ["FAKE_CLOUD"])
REFUSALS = {"fail": "InvalidRequest", "denied": "InvalidCredentials", "throttle": "Throttling"}


def next_behaviour(action, label):
    script = HOME / "script" / f"{action}-{label}"
    lines = script.read_text().split() if script.exists() else []
    if lines and not lines[0].endswith("*"):
        script.write_text("\n".join(lines[1:]))
    return lines[0].rstrip("*") if lines else ""


def refusal(code, message):
    return {"status": "FAILED", "errorCode": code, "message": message}


def success(thing):
    return {"status": "SUCCESS", "resourceModel": {**thing, "Password": None}}


def act(cloud, action, sent):
    things = cloud["things"]
    old = things.get(sent.get("Id"))
    if action != "CREATE" and old is None:
        return refusal("NotFound", "there is no such thing")
    if action == "READ":
        return success(old)
    if action == "DELETE":
        users = [thing["Label"] for thing in things.values() if old["Id"] in thing.get("Uses", [])]
        if users:
            return refusal("InvalidRequest", f"still used by {users}")
        del things[old["Id"]]
        return {"status": "SUCCESS"}
    if not set(sent.get("Uses", [])) <= things.keys():
        return refusal("InvalidRequest", "it uses a thing that does not exist")
    if old and (sent.get("Zone") != old.get("Zone") or sent.get("Size", 1) < old.get("Size", 1)):
        return refusal("NotUpdatable", "a thing cannot move or shrink")
    made = {"Id": f"thing-{len(cloud['answers'])}", "Revision": 0}
    new = {**sent, "Id": (old or made)["Id"], "Revision": (old or made)["Revision"] + 1}
    things[new["Id"]] = new
    return success(new)


def respond(cloud, request):
    action, token = request["action"], request["bearerToken"]
    sent = request["requestData"]["resourceProperties"]
    label = sent.get("Label") or cloud["things"].get(sent.get("Id"), {}).get("Label")
    behaviour = next_behaviour(action, label)
    cloud["requests"].append(request)
    if behaviour in ("crash", "garbage", "hang"):
        return behaviour, None
    if behaviour in REFUSALS:
        return behaviour, refusal(REFUSALS[behaviour], f"told to refuse {json.dumps(sent)}")
    if behaviour == "stall":
        return behaviour, refusal("Throttling", "try again")
    if behaviour == "pending":
        polls = (request["callbackContext"] or {}).get("polls", 0)
        return behaviour, {"status": "IN_PROGRESS", "callbackContext": {"polls": polls + 1}}
    if action == "READ":
        return behaviour, act(cloud, action, sent)
    if token not in cloud["answers"]:
        answer = act(cloud, action, sent)
        if answer["status"] == "SUCCESS":
            cloud["effects"].append(f"{action} {label}")
        if behaviour == "half":
            answer |= refusal("GeneralServiceException", "it broke halfway")
        cloud["answers"][token] = answer
    return behaviour, cloud["answers"][token]


def main():
    request = json.load(sys.stdin)
    with open(HOME / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cloud = json.loads((HOME / "cloud.json").read_text())
        behaviour, answer = respond(cloud, request)
        (HOME / "next.json").write_text(json.dumps(cloud))
        (HOME / "next.json").replace(HOME / "cloud.json")
    if behaviour in ("crash", "vanish"):
        sys.exit("the handler fell over")
    # The folder goes when its test ends, so a handler never outlives that.
    held = behaviour in ("hold", "stall")
    while HOME.exists() and (behaviour == "hang" or (held and not (HOME / "release").exists())):
        time.sleep(0.01)
    print("<html>502</html>" if behaviour == "garbage" else json.dumps(answer))


main()
