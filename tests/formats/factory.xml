<glidein glidein_name="lab">
  <attrs>
    <attr name="USE_CCB" type="string" value="True"/>
    <attr name="GLIDEIN_Country" type="string" value="NZ"/>
  </attrs>
  <entries>
    <entry name="North_ce1" comment="Ask Zoë first" auth_method="scitoken" enabled="True"
           gatekeeper="ce1.north.example ce1.north.example:9619" gridtype="condor" work_dir="OSG">
      <config>
        <max_jobs>
          <default_per_frontend glideins="500" held="5" idle="40"/>
          <per_entry glideins="200" held="10" idle="50"/>
        </max_jobs>
        <submit cluster_size="10" max_per_cycle="10" sleep="2">
          <submit_attrs>
            <submit_attr name="+xcount" value="8"/>
            <submit_attr name="+maxMemory" value="16384"/>
            <submit_attr name="+maxWallTime" value="2880"/>
            <submit_attr name="+remote_queue" value='"long"'/>
            <submit_attr name="+WantScratch" value="True"/>
            <submit_attr name="Request_GPUs" value="2"/>
            <submit_attr name="+Sender" value='"$ENV(FACTORY_NAME)"'/>
          </submit_attrs>
        </submit>
      </config>
      <attrs>
        <attr name="GLIDEIN_CPUS" type="string" value="8"/>
        <attr name="GLIDEIN_MaxMemMBs" type="int" value="16384"/>
        <attr name="GLIDEIN_Max_Walltime" type="int" value="171000"/>
        <attr name="GLIDEIN_Retire_Time" type="int" value="108000"/>
        <attr name="GLIDEIN_Site" type="string" value="North" job_publish="True"/>
        <attr name="HasTapes" type="expr" value="True"/>
        <attr name="Racks" type="int" value="12"/>
      </attrs>
      <files>
        <file absfname="/etc/lab/check_tapes.sh" executable="True"/>
      </files>
    </entry>
    <entry name="South arc" gatekeeper="arc.south.example:8443" gridtype="arc" work_dir="TMPDIR">
      <config>
        <submit>
          <submit_attrs>
            <submit_attr name="arc_resources" value="&lt;WallTime&gt;86400&lt;/WallTime&gt;"/>
            <submit_attr name="arc_rte" value="ENV/GLITE,ENV/PROXY"/>
            <submit_attr name="batch_queue" value="grid"/>
            <submit_attr name="request_cpus" value="4"/>
            <submit_attr name="request_memory" value="2500"/>
          </submit_attrs>
        </submit>
      </config>
    </entry>
    <entry name="Campus" auth_method="key_pair" gatekeeper="lab@login.campus.example:2222"
           gridtype="batch slurm" work_dir="/scratch/lab">
      <attrs>
        <attr name="GLIDEIN_CPUS" type="string" value="auto"/>
        <attr name="GLIDEIN_ESTIMATED_CPUS" type="int" value="40"/>
        <attr name="GLIDEIN_Max_Idle" type="int" value="600"/>
      </attrs>
    </entry>
    <entry name="Retired" enabled="False" gatekeeper="old.example old.example:9619"/>
    <entry name="Cloud" gatekeeper="https://cloud.example" gridtype="ec2"/>
  </entries>
</glidein>
