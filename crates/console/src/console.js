// The pages' script. Every page works without it.

import "./scripts/forms.js";
import "./scripts/keys.js";
import "./scripts/live.js";
import { arrive } from "./scripts/page.js";

arrive();
